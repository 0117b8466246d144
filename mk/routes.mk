# The op table and the random graphs, with settings other than the defaults. `make test-routes`
# runs them whole, and `make test` a slice. ONLY='PATTERNS' picks other tests.

ROUTES := cc baseline unfused
ROUTE_cc := JITIND_COMPILER=cc
ROUTE_baseline := JITIND_ISA=baseline
ROUTE_unfused := JITIND_FUSE=off

ROUTE_SLICE := $(patsubst %,ops/%/dynamic,gelu floor_div lt softmax layer_norm var argmax cumsum \
    matmul_between_ops attention reshape_between_ops) random_graphs/0-*

TEST_STAGES += test-route-slices

.PHONY: test-routes test-route-slices $(ROUTES:%=test-route-%)

test-routes:
	@MAKE='$(MAKE)' sh mk/stages.sh $(ROUTES:%=test-route-%)

test-route-slices:
	@SEEDS=6 $(MAKE) test-routes ONLY='$(ROUTE_SLICE)'

$(ROUTES:%=test-route-%): test-route-%: $(BUILD)/test
	@$(ROUTE_$*) $< $(TEST_FLAGS) $(foreach pattern,$(or $(ONLY),ops/*/static ops/*/dynamic \
	    random_graphs/*),'$(pattern)')
