# A pretrained sentence encoder, packaged from Python and run from C. Both targets download it.
# `make minilm` checks it against eager PyTorch, and `make bench-minilm` times it against the JIT.

MINILM := $(BUILD)/minilm

.PHONY: minilm bench-minilm

examples: $(BUILD)/examples/minilm $(BUILD)/examples/minilm-compare

$(MINILM)/minilm.jip: examples/minilm/export.py $(SHARED_LIBRARY) | python
	$(call step,package) $(RUN_PYTHON) $< $(@D)

$(BUILD)/examples/minilm: $(OBJ)/examples/minilm/main.o $(BUILD)/libjitind_rt.so
	$(call link_beside,-Xlinker '-rpath=$$ORIGIN/..')

$(BUILD)/examples/minilm-compare: $(OBJ)/examples/minilm/compare.o $(STATIC_LIBRARY)
	$(LINK)

minilm: $(BUILD)/examples/minilm $(MINILM)/minilm.jip
	@PATH= $^ $(MINILM)/cases.safetensors

bench-minilm: $(BUILD)/examples/minilm-compare $(MINILM)/minilm.jip
	@$^
