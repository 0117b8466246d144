# The benchmarks. ONLY='WORDS' picks the rows of bench-core whose names hold all those words.

PYTHON ?= python3

CORE_SOURCES := $(filter-out bench/core_loops.c,$(wildcard bench/core*.c))

.PHONY: bench-core bench-gpt2

bench-core: $(BUILD)/bench/core
	@$< $(foreach pattern,$(ONLY),'$(pattern)')

bench-gpt2: $(BUILD)/examples/gpt2 $(MODEL_FILES)
	@$(PYTHON) bench/gpt2.py $(BENCH_FLAGS) $< $(MODEL_FOLDER)

$(BUILD)/bench/core: $(CORE_SOURCES:%.c=$(OBJ)/%.o) $(ISAS:%=$(OBJ)/bench/core_loops.%.o) \
    $(STATIC_LIBRARY)
	$(LINK)
