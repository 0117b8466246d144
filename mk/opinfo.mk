# `make opinfo` holds jitind to eager on PyTorch's OpInfo database: see docs/aten.md.
# It goes on from the verdicts that it has, until the library or the package changes.

OPINFO_RESULTS := $(BUILD)/opinfo.jsonl
OPINFO_SOURCES := $(wildcard $(addprefix bindings/python/jitind/torch/,*.py lowerings/*.py)) \
    test/python/opinfo.py test/python/aten_support.py

.PHONY: opinfo

opinfo: python $(OPINFO_RESULTS)
	@PYTHONPATH=$(BUILD)/python $(PYTHON) test/python/opinfo.py --results $(OPINFO_RESULTS) \
	    $(if $(MODES),--modes $(MODES)) $(if $(SAMPLES),--samples $(SAMPLES)) $(OPINFO_FLAGS) \
	    -- $(foreach pattern,$(or $(ONLY),*),'$(pattern)')

$(OPINFO_RESULTS): $(STATIC_LIBRARY) $(OPINFO_SOURCES) \
    $(call stamp,opinfo,$(SAMPLES))
	@: > $@
