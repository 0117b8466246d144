# Tests that the build id, which is in every key of the cache, leaves nothing out.

TEST_STAGES += test-build-id

.PHONY: test-build-id
test-build-id: $(STATIC_LIBRARY)
	@MAKE='$(MAKE)' sh test/build_id.sh $(BUILD) $(filter $(OBJ)/%,$(OBJECTS))
