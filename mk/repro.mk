# Repros: the text that each repro.c is made from, and what their tests need.

$(GENERATED)/standalone_source.c: lib/repro/standalone.inc mk/embed.sh
	$(call step,embed) sh mk/embed.sh text ji_standalone_source $< > $@

$(STATIC_LIBRARY) $(SHARED_LIBRARY).$(SOVERSION): $(GENERATED)/standalone_source.o

# The tests run the command, and link each repro.c to the shared library.
$(BUILD)/test: | $(if $(filter %minify.c,$(or $(TESTS),minify.c)),$(COMMAND))
test-python: $(COMMAND)

# `make minify-gpt2` plants a bad op of each kind in GPT-2 at its real size, minifies it, and prints
# the times. It is not a stage of `make test`, which has a small GPT-2, since it takes minutes.

.PHONY: minify-gpt2

minify-gpt2: python $(COMMAND)
	@JITIND_TEST_FULL_SIZE=1 $(RUN_PYTHON) -m pytest -o cache_dir="$(abspath $(BUILD))/pytest" -s \
	    test/python/test_repro.py -k bad_op_in_gpt2 $(PYTEST_FLAGS)
