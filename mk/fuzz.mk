# `make fuzz` compares more random graphs with the reference than `make test` does:
# SEEDS of them from FIRST_SEED on, or only SEED, on each of TEST_ROUTES.

.PHONY: fuzz

fuzz: $(BUILD)/test
	@FIRST_SEED=$(or $(SEED),$(FIRST_SEED),0) SEEDS=$(if $(SEED),1,$(or $(SEEDS),5000)) \
	    $< $(TEST_FLAGS) 'random_graphs/*'
