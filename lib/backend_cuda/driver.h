/* The part of CUDA's Driver API that jitind uses, as of CUDA 12.0, loaded when first needed. */
#ifndef JI_CUDA_DRIVER_H
#define JI_CUDA_DRIVER_H

#include "base/host.h"

typedef int cu_result;
typedef struct cu_context_object *cu_context;
typedef struct cu_event_object *cu_event;
typedef struct cu_pool_object *cu_pool;
typedef struct cu_module_object *cu_module;
typedef struct cu_graph_object *cu_graph;
typedef struct cu_node_object *cu_node;
typedef struct cu_graph_exec_object *cu_graph_exec;
typedef void *cu_stream;
typedef void *cu_function;

enum {
    CU_OK = 0,
    CU_OUT_OF_MEMORY = 2,
    CU_NOT_FOUND = 500,

    CU_DEVICE_PROCESSORS = 16,
    CU_DEVICE_MAJOR = 75,
    CU_DEVICE_MINOR = 76,
    CU_DEVICE_MOST_SHARED_BYTES = 97,
    CU_FUNCTION_STATIC_SHARED_BYTES = 1,
    CU_FUNCTION_MOST_DYNAMIC_SHARED_BYTES = 8,

    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_LEGACY = 1, /* a second handle for the default stream */
    CU_EVENT_NO_TIMING = 2,
    CU_CAPTURE_RELAXED = 2,
    CU_HOST_MAPPED = 2,
    CU_ALLOCATION_PINNED = 1,
    CU_LOCATION_DEVICE = 1,
    CU_POOL_MAY_INSERT_WAITS = 3,
    CU_POOL_RELEASE_THRESHOLD = 4,

    CU_MAP_UINT16 = 1,
    CU_MAP_NOT_INTERLEAVED = 0,
    CU_MAP_SWIZZLE_128 = 3,
    CU_MAP_PROMOTE_256 = 3,
    CU_MAP_FILL_ZEROS = 0,
};

typedef struct cu_tensor_map {
    _Alignas(128) uint64_t opaque[16];
} cu_tensor_map;

typedef struct cu_pool_properties {
    int allocation_type;
    int handle_types;
    int location_type;
    int location;
    void *security_attributes;
    unsigned char reserved[64];
} cu_pool_properties;

typedef struct cu_kernel_node {
    cu_function function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void **parameters;
    void **extra;
    void *kernel;
    cu_context context;
} cu_kernel_node;

/* X(name without its "cu", parameters). A device address is passed as a pointer. */
/* clang-format off */
#define JI_CUDA_FUNCTIONS(X)                                                                       \
    X(Init, unsigned)                                                                              \
    X(DriverGetVersion, int *)                                                                     \
    X(GetErrorString, cu_result, const char **)                                                    \
    X(DeviceGetCount, int *)                                                                       \
    X(DeviceGet, int *, int)                                                                       \
    X(DeviceGetAttribute, int *, int, int)                                                         \
    X(DevicePrimaryCtxRetain, cu_context *, int)                                                   \
    X(CtxGetCurrent, cu_context *)                                                                 \
    X(CtxPushCurrent, cu_context)                                                                  \
    X(CtxPopCurrent, cu_context *)                                                                 \
    X(ThreadExchangeStreamCaptureMode, int *)                                                      \
    X(StreamCreate, cu_stream *, unsigned)                                                         \
    X(StreamDestroy, cu_stream)                                                                    \
    X(StreamGetId, cu_stream, uint64_t *)                                                          \
    X(StreamIsCapturing, cu_stream, int *)                                                         \
    X(StreamWaitEvent, cu_stream, cu_event, unsigned)                                              \
    X(StreamSynchronize, cu_stream)                                                                \
    X(EventCreate, cu_event *, unsigned)                                                           \
    X(EventRecord, cu_event, cu_stream)                                                            \
    X(EventQuery, cu_event)                                                                        \
    X(EventSynchronize, cu_event)                                                                  \
    X(EventElapsedTime, float *, cu_event, cu_event)                                               \
    X(EventDestroy, cu_event)                                                                      \
    X(MemPoolCreate, cu_pool *, const cu_pool_properties *)                                        \
    X(MemPoolSetAttribute, cu_pool, int, void *)                                                   \
    X(MemPoolTrimTo, cu_pool, size_t)                                                              \
    X(MemAllocFromPoolAsync, void **, size_t, cu_pool, cu_stream)                                  \
    X(MemFreeAsync, void *, cu_stream)                                                             \
    X(MemHostAlloc, void **, size_t, unsigned)                                                     \
    X(MemcpyAsync, void *, const void *, size_t, cu_stream)                                        \
    X(MemsetD8Async, void *, unsigned char, size_t, cu_stream)                                     \
    X(ModuleLoadData, cu_module *, const void *)                                                   \
    X(ModuleGetFunction, cu_function *, cu_module, const char *)                                   \
    X(ModuleUnload, cu_module)                                                                     \
    X(FuncGetAttribute, int *, int, cu_function)                                                   \
    X(FuncSetAttribute, cu_function, int, int)                                                     \
    X(LaunchKernel, cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
      unsigned, cu_stream, void **, void **)                                                       \
    X(TensorMapEncodeTiled, cu_tensor_map *, int, uint32_t, void *, const uint64_t *,              \
      const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)                    \
    X(LaunchHostFunc, cu_stream, void (*)(void *), void *)                                         \
    X(GraphCreate, cu_graph *, unsigned)                                                           \
    X(GraphAddKernelNode, cu_node *, cu_graph, const cu_node *, size_t, const cu_kernel_node *)    \
    X(GraphInstantiateWithFlags, cu_graph_exec *, cu_graph, uint64_t)                              \
    X(GraphExecKernelNodeSetParams, cu_graph_exec, cu_node, const cu_kernel_node *)                \
    X(GraphLaunch, cu_graph_exec, cu_stream)                                                       \
    X(GraphExecDestroy, cu_graph_exec)                                                             \
    X(GraphDestroy, cu_graph)
/* clang-format on */

typedef struct ji_cuda_driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define JI_DECLARE_FUNCTION(name, ...) cu_result (*name)(__VA_ARGS__);
    JI_CUDA_FUNCTIONS(JI_DECLARE_FUNCTION)
#undef JI_DECLARE_FUNCTION
    int version; /* 13000 for CUDA 13.0; 0 until the driver has started */
} ji_cuda_driver;

extern ji_cuda_driver ji_cu;

/* Fills ji_cu and starts the driver, or says what is missing. */
ji_status ji_cuda_start(void);

/* Records the error for a result other than CU_OK. */
ji_status ji_cuda_fail(cu_result result, const char *function);

/* Whether the driver's function succeeds. If not, the error is recorded. */
#define JI_CU(name, ...) ji_cuda_succeeded(ji_cu.name(__VA_ARGS__), "cu" #name)

static inline bool ji_cuda_succeeded(cu_result result, const char *function) {
    return result == CU_OK || ji_cuda_fail(result, function) == JI_OK;
}

static inline ji_status ji_status_of(bool succeeded) {
    return succeeded ? JI_OK : ji_last_status();
}

#endif
