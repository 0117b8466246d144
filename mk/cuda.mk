# The CUDA backend's device headers, which the library carries for nvrtc, and its tests on a GPU.

CUDA_HEADERS := $(filter %.cuh,$(HEADERS))

$(GENERATED)/cuda_headers.c: $(CUDA_HEADERS) mk/embed.sh $(call stamp,cuda,$(CUDA_HEADERS))
	$(call step,embed) sh mk/embed.sh table ji_cuda_headers $(CUDA_HEADERS) > $@

# ---- Tests. Each part is a run of test/cuda.sh, which builds nothing.

CUDA_TESTS := cuda-runtime cuda-table cuda-random cuda-python
CUDA_CHECKS := cuda-memcheck cuda-racecheck

.PHONY: test-cuda sanitize-cuda $(CUDA_TESTS) $(CUDA_CHECKS)

test-cuda:
	@MAKE='$(MAKE)' sh mk/stages.sh $(CUDA_TESTS)

sanitize-cuda:
	@MAKE='$(MAKE)' sh mk/stages.sh $(CUDA_CHECKS)

cuda-python: python
$(filter-out cuda-python,$(CUDA_TESTS)) $(CUDA_CHECKS): $(BUILD)/test

$(CUDA_TESTS) $(CUDA_CHECKS):
	@PYTHON='$(PYTHON)' sh test/cuda.sh $(BUILD) $(@:cuda-%=%)
