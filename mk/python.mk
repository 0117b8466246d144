# `make python` puts the package in $(BUILD)/python, for PYTHONPATH. Its sources are links into
# bindings/python, so only a change to C needs another make.

PYTHON ?= python3

PACKAGE := $(BUILD)/python/jitind
PACKAGE_SOURCES := $(filter-out %/__pycache__ %/_enums.py %/_builders.py %.so %.so.0 \
    %/include %/jitind %/jitind.libs %/third-party,$(wildcard bindings/python/jitind/*))
PACKAGE_GENERATED := $(PACKAGE)/_enums.py $(PACKAGE)/_builders.py
EXTENSION_SOURCES := $(wildcard bindings/python/ext/*.c)
EXTENSION_OBJECTS := $(EXTENSION_SOURCES:%.c=$(OBJ)/%.o)
EXTENSION_AREAS := $(filter-out arrays graph module program reuse tensor, \
    $(basename $(notdir $(EXTENSION_SOURCES))))
EXTENSION_GENERATED := $(GENERATED)/builders.inc $(GENERATED)/areas.inc
EXTENSION_FLAGS = -I$(GENERATED) -isystem \
    $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
RUN_PYTHON := PYTHONPATH="$(abspath $(BUILD))/python" $(PYTHON)

.PHONY: python run-python test-python test-package

python: $(PACKAGE)/_native.abi3.so $(PACKAGE)/jitind $(PACKAGE_GENERATED)
	@find $(PACKAGE) -maxdepth 1 -xtype l -delete
	@ln -sfr $(PACKAGE_SOURCES) include $(PACKAGE)

$(PACKAGE_GENERATED) $(GENERATED)/builders.inc: bindings/python/generate.py include/jitind.h
	$(call step,derive) $(PYTHON) $^ $(@F) > $@

$(GENERATED)/areas.inc: $(call stamp,areas,$(EXTENSION_AREAS))
	$(call step,list) for name in $(EXTENSION_AREAS); do echo "AREA($$name)"; done > $@

$(EXTENSION_OBJECTS): OBJECT_FLAGS = $(EXTENSION_FLAGS)
$(EXTENSION_OBJECTS): | $(EXTENSION_GENERATED)

# The extension, the command and any plug-in share the one copy of the library.
$(PACKAGE)/_native.abi3.so: $(EXTENSION_OBJECTS) $(PACKAGE)/libjitind.so.$(SOVERSION)
	$(call link_beside,-shared -z noexecstack)

$(PACKAGE)/libjitind.so.$(SOVERSION) $(PACKAGE)/jitind: $(PACKAGE)/%: $(BUILD)/%
	$(COPY_LIBRARY)

run-python: python
	@$(RUN_PYTHON) examples/numpy_jit.py

# ---- Tests. PYTEST_FLAGS='-k jit' picks some.

TEST_STAGES += test-python

test-python:
	@if reason=$$($(PYTHON) test/python/prerequisites.py 2>&1); then \
	    $(MAKE) python && $(RUN_PYTHON) -m pytest -o cache_dir="$(abspath $(BUILD))/pytest" \
	    $(PYTEST_FLAGS); \
	else printf '%s\n' "skipped: $$reason" '0 passed, 0 failed, 1 skipped'; fi

# Not a stage of `make test`, since it downloads packages and builds everything again.
test-package:
	@PYTHON='$(PYTHON)' FULL='$(FULL)' sh test/package.sh

# ---- Lint

lint-python: export MYPYPATH := bindings/python:$(BUILD)/python
lint-python: $(PACKAGE_GENERATED)

EXTENSION_CHECKS := $(EXTENSION_SOURCES:%=$(BUILD)/tidy/%.passed)
$(EXTENSION_CHECKS): TIDY_FLAGS += $(EXTENSION_FLAGS)
$(EXTENSION_CHECKS): $(EXTENSION_GENERATED)
