# `make test` runs each stage in TEST_STAGES and totals their counts. A stage is a target that
# ends by printing "N passed, N failed, N skipped"; any file in mk/ may append one.

TEST_STAGES += test-suite test-build

TEST_SOURCES := $(wildcard test/*.c)
TEST_HELPERS := $(filter-out test/test_% %_test.c,$(TEST_SOURCES))
TEST_OBJECTS := $(patsubst %.c,$(OBJ)/%.o,$(or $(TESTS),$(TEST_SOURCES)))

SANITIZE_FLAGS := -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined \
    -fno-sanitize-recover=all

.PHONY: test test-suite test-build test-sanitize sanitized

test:
	@MAKE='$(MAKE)' sh mk/stages.sh $(if $(TESTS)$(ONLY),test-suite,$(TEST_STAGES))

test-suite: $(BUILD)/test
	@$< $(TEST_FLAGS) $(foreach pattern,$(ONLY),'$(pattern)')

test-build: all
	@MAKE='$(MAKE)' CC='$(CC)' sh test/build.sh $(BUILD)

SANITIZED := BUILD=$(BUILD)/sanitize DEPS=$(DEPS) CFLAGS='$(SANITIZE_FLAGS)'

# Under a lock, so that it can be started ahead, in the background.
sanitized: deps
	@flock $(BUILD)/sanitize.lock $(MAKE) $(BUILD)/sanitize/test $(SANITIZED)

# All but the tests of CUDA's tilings, and of the op table only the dynamic cases.
SANITIZE_SLICE := [!ot]* o[!p]* op[!s]* ops_* ops/*/dynamic t[!i]* ti[!l]* tile_*

test-sanitize: sanitized
	@$(MAKE) test-suite $(SANITIZED) ONLY='$(or $(ONLY),$(if $(FULL),,$(SANITIZE_SLICE)))'

# The helpers are an archive so that a few TESTS link only what they use.
$(OBJ)/test/helpers.a: $(TEST_HELPERS:%.c=$(OBJ)/%.o)
	$(ARCHIVE)

$(BUILD)/test: $(TEST_OBJECTS) $(OBJ)/test/helpers.a $(STATIC_LIBRARY) \
    $(call stamp,tests,$(TEST_OBJECTS))
	$(LINK)
