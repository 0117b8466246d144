/* What libjitind_rt has in place of the compiler: devices that only run, and no plug-ins. */
#include "backend_cpu/backend.h"
#include "backend_cuda/gpu.h"
#include "backends.h"

const ji_backend ji_backend_cpu = {JI_CPU_RUNNING_FIELDS};
const ji_backend ji_backend_cuda = {JI_CUDA_RUNNING_FIELDS};

/* A host registers a package's custom ops itself. */
ji_status ji_load_plugins(JI_UNUSED ji_settings *settings) {
    return JI_OK;
}
