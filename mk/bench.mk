# The benchmarks. ONLY='WORDS' picks bench's workloads and groups, or the rows of bench-core whose
# names hold all those words.

PYTHON ?= python3
DEVICE ?= cpu
RESULTS ?= $(BUILD)/bench/$(DEVICE)$(if $(filter --check-only,$(BENCH_FLAGS)),-check).json

CORE_SOURCES := $(filter-out bench/core_loops.c,$(wildcard bench/core*.c))

.PHONY: bench bench-docs bench-core bench-gpt2

bench: python
	@PYTHONPATH="$(abspath $(BUILD))/python" $(PYTHON) -m bench --device $(DEVICE) \
	    --output $(RESULTS) $(BENCH_FLAGS) $(ONLY)

bench-docs:
	@$(PYTHON) -m bench.report $(RESULTS)

bench-core: $(BUILD)/bench/core
	@$< $(foreach pattern,$(ONLY),'$(pattern)')

bench-gpt2: $(BUILD)/examples/gpt2
	@$(PYTHON) -m bench.gpt2 $(BENCH_FLAGS) $< $(MODEL_FOLDER)

$(BUILD)/bench/core: $(CORE_SOURCES:%.c=$(OBJ)/%.o) $(ISAS:%=$(OBJ)/bench/core_loops.%.o) \
    $(STATIC_LIBRARY)
	$(LINK)
