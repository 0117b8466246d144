# `make python` puts the package in $(BUILD)/python, for PYTHONPATH. Its sources are links into
# bindings/python, so only a change to C needs another make.

PYTHON ?= python3

PACKAGE := $(BUILD)/python/jitind
PACKAGE_SOURCES := $(filter-out %/__pycache__,$(wildcard bindings/python/jitind/*))
PACKAGE_GENERATED := $(PACKAGE)/_enums.py $(PACKAGE)/_builders.py
EXTENSION_SOURCES := $(wildcard bindings/python/ext/*.c)
EXTENSION_OBJECTS := $(EXTENSION_SOURCES:%.c=$(OBJ)/%.o)
EXTENSION_FLAGS = -I$(GENERATED) -isystem \
    $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

.PHONY: python

python: $(PACKAGE)/_native.abi3.so $(PACKAGE_GENERATED)
	@find $(PACKAGE) -maxdepth 1 -xtype l -delete
	@ln -sf $(abspath $(PACKAGE_SOURCES)) $(PACKAGE)

$(PACKAGE_GENERATED) $(GENERATED)/builders.inc: bindings/python/generate.py include/jitind.h
	$(call step,derive) $(PYTHON) $^ $(@F) > $@

$(EXTENSION_OBJECTS): OBJECT_FLAGS = $(EXTENSION_FLAGS)
$(EXTENSION_OBJECTS): $(GENERATED)/builders.inc

# The library is linked in, and never unloaded because its threads outlive their callers.
$(PACKAGE)/_native.abi3.so: $(EXTENSION_OBJECTS) $(STATIC_LIBRARY)
	$(LINK) -shared -Wl,--exclude-libs,ALL -Wl,-z,noexecstack -Wl,-z,nodelete

# ---- Lint

lint-python: export MYPYPATH := bindings/python:$(BUILD)/python
lint-python: $(PACKAGE_GENERATED)

EXTENSION_CHECKS := $(EXTENSION_SOURCES:%=$(BUILD)/tidy/%.passed)
$(EXTENSION_CHECKS): TIDY_FLAGS += $(EXTENSION_FLAGS)
$(EXTENSION_CHECKS): $(GENERATED)/builders.inc
