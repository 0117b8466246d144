# `make test-scaling` counts instructions for long graphs, which takes minutes. ONLY picks shapes.

NODES ?= 5000

.PHONY: test-scaling

test-scaling: $(BUILD)/bench/core
	@sh test/scaling.sh $< $(NODES) $(ONLY)

$(BUILD)/bench/core: $(OBJ)/test/long_graphs.o
