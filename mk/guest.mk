# The tests of docs/hosting.md. They replace malloc, so they are a program of their own.
# FULL=1 fails every allocation, forks at every one, and makes 100,000 cycles.

TEST_STAGES += test-guest

THREAD_SANITIZED := BUILD=$(BUILD)/threads DEPS=$(DEPS) CFLAGS='-O1 -g1 -fsanitize=thread'

.PHONY: test-guest test-guest-address test-guest-threads

test-guest: $(BUILD)/guest
	@FULL=$(FULL) TSAN_OPTIONS=halt_on_error=1 $< $(if $(FULL),--timeout 3600) $(TEST_FLAGS) \
	    $(foreach pattern,$(ONLY),'$(pattern)')

test-guest-address: deps
	@$(MAKE) test-guest $(SANITIZED) ONLY='$(or $(ONLY),allocations/)'

test-guest-threads: deps
	@$(MAKE) test-suite $(THREAD_SANITIZED) TESTS='test/test_pool.c test/test_host.c'
	@$(MAKE) test-guest $(THREAD_SANITIZED) ONLY='$(or $(ONLY),threads_share)'

$(BUILD)/guest: $(patsubst %.c,$(OBJ)/%.o,$(wildcard test/guest/*.c)) $(OBJ)/test/helpers.a \
    $(STATIC_LIBRARY)
	$(LINK)
