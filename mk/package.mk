# `make test-huge-package` saves and loads a package of over 4 GiB, which needs that much in TMPDIR.

.PHONY: test-huge-package

test-huge-package: $(BUILD)/test
	@TEST_HUGE_PACKAGE=1 $< --timeout 900 $(TEST_FLAGS) 'package_may_be_larger_than_4_gib'
