# The CUDA backend's device headers, which the library carries for nvrtc.

CUDA_HEADERS := $(filter %.cuh,$(HEADERS))

$(GENERATED)/cuda_headers.c: $(CUDA_HEADERS) mk/embed.sh $(call stamp,cuda,$(CUDA_HEADERS))
	$(call step,embed) sh mk/embed.sh table ji_cuda_headers $(CUDA_HEADERS) > $@
