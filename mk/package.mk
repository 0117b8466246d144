# `make test-huge-package` saves and loads a package of over 4 GiB, which needs that much in TMPDIR.

.PHONY: test-huge-package

test-huge-package: $(BUILD)/test
	@TEST_HUGE_PACKAGE=1 $< --timeout 900 $(TEST_FLAGS) 'package_may_be_larger_than_4_gib'

# `make cuda-packages` builds the seed models for GPUs, on any machine that has nvrtc.
# `make test-cuda-packages` runs what it built, on a GPU and with the loader alone.

.PHONY: cuda-packages test-cuda-packages

cuda-packages: python $(BUILD)/targets/runner
	@BUILD=$(BUILD) PYTHONPATH=$(BUILD)/python:. $(PYTHON) test/targets/cuda_packages.py build

test-cuda-packages:
	@BUILD=$(BUILD) $(PYTHON) test/targets/cuda_packages.py run
