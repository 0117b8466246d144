/* Stands in for libcuda.so.1 or nvcuda.dll with an H100, and records module loads and launches in
 * the file that $DRIVER_RECORD names. No kernel runs, and device memory is the host's.
 *
 * It offers every function of the library's table. Those that are not written here succeed and do
 * nothing. A record holds no address: memory is named by the order in which it was allocated. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend_cuda/driver.h"

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

enum {
    MOST_BLOCKS = 4096,
    MOST_PARAMETERS = 512
};

static struct {
    char *start;
    size_t bytes;
    bool is_on_host;
} blocks[MOST_BLOCKS];
static int block_count;

static JI_PRINTF(1) void record(const char *format, ...) {
    static FILE *file;
    if (!file && !(file = fopen(getenv("DRIVER_RECORD"), "wb")))
        abort();
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(file, format, arguments);
    va_end(arguments);
    (void)fflush(file);
}

/* ---- The device */

static cu_result succeed(void) {
    return CU_OK;
}

static cu_result make_handle(void **handle) {
    static char object;
    *handle = &object;
    return CU_OK;
}

static cu_result give_zero(int *value) {
    *value = 0;
    return CU_OK;
}

static cu_result DriverGetVersion(int *version) {
    *version = 99000;
    return CU_OK;
}

static cu_result DeviceGetCount(int *count) {
    *count = 1;
    return CU_OK;
}

static cu_result DeviceGetAttribute(int *value, int attribute, JI_UNUSED int device) {
    *value = attribute == CU_DEVICE_MAJOR               ? 9
             : attribute == CU_DEVICE_PROCESSORS        ? 132
             : attribute == CU_DEVICE_MOST_SHARED_BYTES ? 227 << 10
                                                        : 0;
    return CU_OK;
}

/* ---- Memory, which is never freed, so that no two blocks share an address */

static cu_result allocate(void **memory, size_t bytes, bool is_on_host) {
    char *start = block_count < MOST_BLOCKS ? calloc(1, bytes + 512) : NULL;
    if (!start)
        return CU_OUT_OF_MEMORY;
    *memory = blocks[block_count].start = start + -(uintptr_t)start % 256;
    blocks[block_count].bytes = bytes;
    blocks[block_count++].is_on_host = is_on_host;
    return CU_OK;
}

static cu_result MemAllocFromPoolAsync(void **memory, size_t bytes, JI_UNUSED cu_pool pool,
                                       JI_UNUSED cu_stream stream) {
    return allocate(memory, bytes, false);
}

static cu_result MemHostAlloc(void **memory, size_t bytes, JI_UNUSED unsigned flags) {
    return allocate(memory, bytes, true);
}

static cu_result MemcpyAsync(void *to, const void *from, size_t bytes, JI_UNUSED cu_stream stream) {
    memcpy(to, from, bytes);
    return CU_OK;
}

/* ---- Modules */

static uint64_t number_at(const unsigned char *image, size_t offset, size_t bytes) {
    uint64_t number = 0;
    memcpy(&number, image + offset, bytes);
    return number;
}

/* A cubin is an ELF file that ends with its table of segments, or of sections. PTX is text. */
static size_t size_of_image(const unsigned char *image) {
    if (memcmp(image, "\177ELF", 4) != 0)
        return strlen((const char *)image);
    size_t segments = number_at(image, 32, 8) + number_at(image, 54, 2) * number_at(image, 56, 2);
    size_t sections = number_at(image, 40, 8) + number_at(image, 58, 2) * number_at(image, 60, 2);
    return JI_MAX(segments, sections);
}

typedef struct module {
    size_t bytes;
    char image[];
} module;

static cu_result ModuleLoadData(cu_module *loaded, const void *image) {
    size_t bytes = size_of_image(image);
    module *m = malloc(sizeof *m + bytes);
    if (!m)
        return CU_OUT_OF_MEMORY;
    m->bytes = bytes;
    memcpy(m->image, image, bytes);
    uint32_t low = 1; /* Adler-32 */
    uint32_t high = 0;
    for (size_t i = 0; i < bytes; i++) {
        low = (low + (unsigned char)m->image[i]) % 65521;
        high = (high + low) % 65521;
    }
    record("load %zu %" PRIu32 "\n", bytes, high << 16 | low);
    *loaded = (cu_module)m;
    return CU_OK;
}

/* A function is its name, where that lies in the module. */
static cu_result ModuleGetFunction(cu_function *function, cu_module loaded, const char *name) {
    module *m = (module *)loaded;
    size_t length = strlen(name) + 1;
    for (size_t at = 0; at + length <= m->bytes; at++) {
        *function = m->image + at;
        if (memcmp(*function, name, length) == 0)
            return CU_OK;
    }
    return CU_NOT_FOUND;
}

/* ---- Launches */

/* Says whether it is the last, which is the record of faults in the host's memory. */
static bool record_parameter(int64_t word) {
    for (int i = 0; i < block_count; i++) {
        uint64_t offset = (uint64_t)word - (uintptr_t)blocks[i].start;
        if (offset <= blocks[i].bytes) {
            record(" block%d+%" PRIu64, i, offset);
            return blocks[i].is_on_host;
        }
    }
    record(" %" PRId64, word);
    return false;
}

static cu_result record_kernel(const char *verb, const cu_kernel_node *node) {
    record("%s %s %u,%u,%u %u,%u,%u %u", verb, (const char *)node->function, node->grid[0],
           node->grid[1], node->grid[2], node->block[0], node->block[1], node->block[2],
           node->shared_bytes);
    for (int i = 0; i < MOST_PARAMETERS; i++) {
        if (record_parameter(*(const int64_t *)node->parameters[i]))
            break;
    }
    record("\n");
    return CU_OK;
}

static cu_result LaunchKernel(cu_function function, unsigned x, unsigned y, unsigned z,
                              unsigned width, unsigned height, unsigned depth, unsigned shared,
                              JI_UNUSED cu_stream stream, void **parameters, void **extra) {
    return record_kernel(
        "launch",
        &(cu_kernel_node){
            function, {x, y, z}, {width, height, depth}, shared, parameters, extra, NULL, NULL});
}

static cu_result GraphAddKernelNode(cu_node *made, JI_UNUSED cu_graph graph,
                                    JI_UNUSED const cu_node *before, JI_UNUSED size_t count,
                                    const cu_kernel_node *node) {
    make_handle((void **)made);
    return record_kernel("add", node);
}

static cu_result GraphExecKernelNodeSetParams(JI_UNUSED cu_graph_exec graph, JI_UNUSED cu_node made,
                                              const cu_kernel_node *node) {
    return record_kernel("update", node);
}

static cu_result GraphLaunch(JI_UNUSED cu_graph_exec graph, JI_UNUSED cu_stream stream) {
    record("replay\n");
    return CU_OK;
}

/* ---- The table. A tensor map begins with its address, which a launch then records. */

static cu_result encode_tensor_map(void **map, JI_UNUSED int dtype, JI_UNUSED uint32_t rank,
                                   void *address) {
    *map = address;
    return CU_OK;
}

typedef struct row {
    const char *name;
    void *function;
} row;

/* The conditional has the compiler check the function against the library's declaration. */
#define WRITTEN(name) {"cu" #name, (void *)(true ? (name) : ((ji_cuda_driver){0}).name)},
#define LIKE(name, function) {"cu" #name, (void *)(function)},
#define IDLE(name, ...) LIKE(name, succeed)

EXPORTED cu_result cuGetProcAddress_v2(const char *name, void **function, JI_UNUSED int version,
                                       JI_UNUSED uint64_t flags, JI_UNUSED int *found) {
    /* clang-format off */
    const row rows[] = {
        WRITTEN(DriverGetVersion) WRITTEN(DeviceGetCount) WRITTEN(DeviceGetAttribute)
        WRITTEN(MemAllocFromPoolAsync) WRITTEN(MemHostAlloc) WRITTEN(MemcpyAsync)
        WRITTEN(ModuleLoadData) WRITTEN(ModuleGetFunction) WRITTEN(LaunchKernel)
        WRITTEN(GraphAddKernelNode) WRITTEN(GraphExecKernelNodeSetParams) WRITTEN(GraphLaunch)
        LIKE(DevicePrimaryCtxRetain, make_handle) LIKE(MemPoolCreate, make_handle)
        LIKE(StreamCreate, make_handle) LIKE(EventCreate, make_handle)
        LIKE(GraphCreate, make_handle) LIKE(GraphInstantiateWithFlags, make_handle)
        LIKE(DeviceGet, give_zero) LIKE(FuncGetAttribute, give_zero)
        LIKE(TensorMapEncodeTiled, encode_tensor_map)
        JI_CUDA_FUNCTIONS(IDLE)
    };
    /* clang-format on */
    for (int i = 0; i < JI_COUNT(rows); i++) {
        *function = rows[i].function;
        if (strcmp(rows[i].name, name) == 0)
            return CU_OK;
    }
    return CU_NOT_FOUND;
}
