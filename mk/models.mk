# `make test-models` holds pretrained models to eager PyTorch. It is not a stage of `make test`,
# which has small models of the same architectures, since it downloads 1.1 GB and takes minutes.

.PHONY: test-models

test-models: python
	@JITIND_TEST_PRETRAINED=1 $(RUN_PYTHON) -m pytest -o cache_dir="$(abspath $(BUILD))/pytest" \
	    test/python/test_torch_models.py::test_model $(PYTEST_FLAGS)
