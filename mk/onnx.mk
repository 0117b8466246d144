# The long checks of the ONNX importer. `make test` has the node tests as given, and small models.
# ONLY='conv*' picks node tests.

.PHONY: test-onnx test-onnx-models bench-onnx

test-onnx: python
	@for form in given dynamic constant; do echo "Form: $$form"; JITIND_CACHE=off $(RUN_PYTHON) \
	    test/python/onnx_suite.py --form $$form $(foreach pattern,$(ONLY),'$(pattern)') || exit; done

# It downloads 1.1 GB, and keeps twice that of exported models.
test-onnx-models: python
	@JITIND_TEST_PRETRAINED=1 JITIND_TEST_ONNX_DIR=$(BUILD)/onnx $(RUN_PYTHON) -m pytest \
	    -o cache_dir="$(abspath $(BUILD))/pytest" test/python/test_onnx_models.py $(PYTEST_FLAGS)

bench-onnx: python
	@$(RUN_PYTHON) bench/onnx_import.py $(BENCH_FLAGS)
