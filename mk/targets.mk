# `make test-targets` packages models for each platform, and runs them there with the loader alone:
# under Wine, under qemu-user, and against a double of the CUDA driver. What lacks its tools is a
# counted skip, or with TEST_NEEDS_TARGETS=1 a failure.

TEST_STAGES += test-targets

# $(call if_installed,PROGRAM,FILES): the files, if the program is there.
if_installed = $(if $(wildcard $1 $(addsuffix /$1,$(subst :, ,$(PATH)))),$2)

TARGET_PROGRAMS := $(BUILD)/targets/runner $(BUILD)/targets/double/libcuda.so.1 \
    $(call if_installed,$(CC_AARCH64),rt-aarch64 $(AARCH64)/runner) \
    $(call if_installed,$(CC_WINDOWS),$(WINDOWS)/runner.exe \
        $(addprefix $(WINDOWS)/double/,runner.exe nvcuda.dll))

.PHONY: test-targets target-programs
target-programs: rt $(TARGET_PROGRAMS)

test-targets:
	@if reason=$$($(PYTHON) test/python/prerequisites.py 2>&1); then \
	    $(MAKE) python target-programs && BUILD=$(BUILD) \
	    PYTHONPATH="$(abspath $(BUILD))/python:test/python:." $(PYTHON) -m pytest -p conftest \
	    -o cache_dir="$(abspath $(BUILD))/pytest" test/targets $(PYTEST_FLAGS); \
	else printf '%s\n' "skipped: $$reason" '0 passed, 0 failed, 1 skipped'; fi

$(BUILD)/targets/%: private LIBS :=

$(BUILD)/targets/runner: $(OBJ)/test/targets/runner.o $(RT_SHARED)
	$(LINK) $(RT_SHARED) '-Wl,-rpath,$$ORIGIN/..'

$(AARCH64)/runner: $(AARCH64)/obj/test/targets/runner.o $(AARCH64)/libjitind_rt.a
	$(LINK)

$(WINDOWS)/runner.exe: $(WINDOWS)/obj/test/targets/runner.o $(WINDOWS)/libjitind_rt.dll
	$(LINK) $(WINDOWS)/libjitind_rt.dll.a

$(WINDOWS)/double/runner.exe: $(WINDOWS)/obj/test/targets/runner.o $(WINDOWS)/libjitind_rt.a
	$(LINK)

$(BUILD)/targets/double/libcuda.so.1: $(OBJ)/test/targets/driver_double.o
	$(LINK) -shared

$(WINDOWS)/double/nvcuda.dll: $(WINDOWS)/obj/test/targets/driver_double.o
	$(LINK) -shared

# ---- Lint

WINDOWS_CHECKS := $(patsubst %,$(BUILD)/tidy/%.passed,$(wildcard lib/system/windows/*.c))
$(WINDOWS_CHECKS): private override CC := $(CC_WINDOWS)
$(WINDOWS_CHECKS): TIDY_FLAGS := $(LANGUAGE_FLAGS) $(WINDOWS_FLAGS)
$(WINDOWS_CHECKS): CLANG_TIDY += --extra-arg=--target=x86_64-w64-mingw32
