# The promises of docs/compatibility.md. `make check-abi` holds the build against abi/baseline, and
# `make record-abi` adds to that what is new. `make test-python` makes the same check.

.PHONY: abi-subjects check-abi record-abi

abi-subjects: rt lua
test-python: abi-subjects

check-abi record-abi: %-abi: abi-subjects python
	@CC='$(CC)' $(RUN_PYTHON) -m abi.check $* $(BUILD)
