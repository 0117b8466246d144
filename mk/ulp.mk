# `make ulp` measures the f32 math routines on every ULP_STRIDE-th float. ONLY=exp picks one.

ULP_STRIDE ?= 101

.PHONY: ulp
ulp: $(BUILD)/ulp
	@$< $(ULP_STRIDE) $(ONLY)

$(BUILD)/ulp: $(OBJ)/tools/ulp.o $(OBJ)/test/tile_accuracy.o $(STATIC_LIBRARY)
	$(LINK)
