# What else the build id covers, and a test that it leaves nothing out. See docs/cache.md.

# These say how the sources become the library.
$(GENERATED)/build_id.c: Makefile mk/cuda.mk mk/deps.mk mk/embed.sh

TEST_STAGES += test-build-id

.PHONY: test-build-id
test-build-id: $(STATIC_LIBRARY)
	@MAKE='$(MAKE)' sh test/build_id.sh $(BUILD) $(filter $(OBJ)/%,$(OBJECTS))
