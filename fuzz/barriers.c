/* No input may load code or reach a GPU, so the linker sends the library's calls for those here. */
#include "backend_cuda/gpu.h"
#include "runtime/execute.h"
#include "target.h"

__typeof__(ji_executable_open) open_nothing __asm__("__wrap_ji_executable_open");
__typeof__(ji_gpu_describe) find_no_gpu __asm__("__wrap_ji_gpu_describe");

ji_executable *open_nothing(JI_UNUSED const ji_environment *environment, void *block,
                            size_t bytes) {
    ji_plan plan;
    FUZZ_CHECK(ji_plan_unpack(&plan, block, bytes));
    ji_release(block);
    ji_fail(JI_ERROR_UNSUPPORTED, "a fuzzer loads no code");
    return NULL;
}

ji_status find_no_gpu(JI_UNUSED int32_t index, JI_UNUSED ji_cuda_target *target) {
    return ji_fail(JI_ERROR_UNSUPPORTED, "a fuzzer has no GPU");
}
