# Formatting and static checks. FILES='a.c b.py' limits either to those files.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
RUFF ?= ruff
MYPY ?= mypy

CODE_FOLDERS := $(filter-out $(BUILD) build docs shared,$(patsubst %/,%,$(wildcard */)))
FILES ?= $(call files,$(CODE_FOLDERS),%.c %.h %.py)
C_FILES := $(filter %.c %.h,$(FILES))
PYTHON_FILES := $(filter %.py,$(FILES))
PYTHON_SOURCES := $(filter-out test/%,$(PYTHON_FILES))

.PHONY: format lint lint-c-format lint-c lint-python

format:
	$(if $(C_FILES),@$(CLANG_FORMAT) -i $(C_FILES))
	$(if $(PYTHON_FILES),@$(RUFF) check --quiet --select I --fix $(PYTHON_FILES))
	$(if $(PYTHON_FILES),@$(RUFF) format --quiet $(PYTHON_FILES))

lint:
	@$(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) --keep-going --output-sync=target \
	    lint-c-format lint-python lint-c

lint-c-format:
	$(if $(C_FILES),@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES))

lint-python:
	$(if $(PYTHON_FILES),@$(RUFF) check --quiet $(PYTHON_FILES))
	$(if $(PYTHON_FILES),@$(RUFF) format --quiet --diff $(PYTHON_FILES))
	$(if $(PYTHON_SOURCES),@$(MYPY) --no-error-summary --cache-dir $(BUILD)/mypy $(PYTHON_SOURCES))

lint-c: $(patsubst %,$(BUILD)/tidy/%.passed,$(filter %.c,$(FILES)))

# Code that is built for each instruction set is checked as AVX2, where there is that.
TIDY_ISA := $(or $(filter avx2,$(ISAS)),baseline)
TIDY_FLAGS := $(LANGUAGE_FLAGS) $(DEPS_FLAGS) -DJI_ISA=$(TIDY_ISA) $(ISA_FLAGS_$(TIDY_ISA))

# The steps that the static analyser may take in one function. Its own 225000 take ten times as long.
TIDY_STEPS ?= 10000
ANALYSER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS) -fno-caret-diagnostics

$(BUILD)/tidy/%.passed: % .clang-tidy $(DEPS)/link-flags $(call stamp,tidy,$(TIDY_STEPS))
	$(call step,tidy) $(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.passed=.d) $< && \
	    $(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) $(ANALYSER_FLAGS) && touch $@

-include $(call files,$(BUILD)/tidy,%.d)
