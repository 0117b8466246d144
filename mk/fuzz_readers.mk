# `make fuzz-readers` runs a libFuzzer target for each of READERS, for FUZZ_SECONDS of CPU time. Each
# goes on from its corpus, and leaves what it finds in $(FUZZ)/finds. It needs clang.

READERS ?= $(patsubst fuzz/read_%.c,%,$(wildcard fuzz/read_*.c))
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ := $(BUILD)/fuzz

.PHONY: fuzz-readers
fuzz-readers: $(READERS:%=fuzz-reader-%)

# The time-out is in wall time, so it is generous. The targets look for leaks themselves.
fuzz-reader-%: export ASAN_OPTIONS ?= quarantine_size_mb=32:malloc_context_size=4:detect_leaks=0
fuzz-reader-%: $(FUZZ)/read_% $(FUZZ)/seeded
	@cd $(FUZZ) && mkdir -p finds && FUZZ_SECONDS=$(FUZZ_SECONDS) ./read_$* corpus/$* -max_len=8192 \
	    -timeout=60 -print_final_stats=1 -artifact_prefix=finds/$*- $(FUZZ_FLAGS)

$(FUZZ)/seeded: fuzz/seeds.py | $(BUILD)/test $(BUILD)/jitind
	$(call step,seed) $(PYTHON) $< $(BUILD) $(FUZZ) && touch $@

# ---- The library, instrumented. Tile routines and libtcc never run, so they come from the plain one.

FUZZ_SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := $(filter-out %/toolchain_tcc.c fuzz/read_%,$(PLAIN_SOURCES) $(wildcard fuzz/*.c))

# See fuzz/fences.c and fuzz/barriers.c.
FUZZ_WRAPPED := ji_arena_allocate ji_arena_copy ji_arena_grow ji_executable_open ji_gpu_describe

$(FUZZ)/obj/lib/%.o: OBJECT_FLAGS = -fsanitize=fuzzer-no-link
$(FUZZ)/obj/%.o: %.c $(DEPS)/link-flags
	$(call step,cc) $(CCACHE) $(FUZZ_CC) $(LANGUAGE_FLAGS) $(DEPS_FLAGS) -O1 -g1 $(FUZZ_SANITIZERS) \
	    $(OBJECT_FLAGS) -MMD -MP -c $< -o $@

$(FUZZ)/read_%: $(FUZZ)/obj/fuzz/read_%.o $(FUZZ_SOURCES:%.c=$(FUZZ)/obj/%.o) $(STATIC_LIBRARY)
	$(call step,link) $(FUZZ_CC) -fsanitize=fuzzer $(FUZZ_SANITIZERS) -o $@ $^ \
	    $(FUZZ_WRAPPED:%=-Wl,--wrap=%) $(DEPS)/libprotobuf-nanopb.a $(LIBS)

-include $(call files,$(FUZZ)/obj,%.d)
