# The promises of docs/compatibility.md. `make check-abi` holds the build against abi/baseline, and
# `make record-abi` adds to that what is new. `make test-python` makes the same check.

.PHONY: abi-subjects check-abi record-abi record-samples

abi-subjects: rt lua
test-python: abi-subjects

check-abi record-abi: %-abi: abi-subjects python
	@CC='$(CC)' $(RUN_PYTHON) -m abi.check $* $(BUILD)

# Once for each release. It needs torch, safetensors, nvrtc and the cross compilers.
record-samples: python $(BUILD)/targets/runner $(BUILD)/targets/double/libcuda.so.1
	@BUILD=$(BUILD) PYTHONPATH="$(abspath $(BUILD))/python:test/python:test/targets" \
	    $(PYTHON) test/samples/record.py
