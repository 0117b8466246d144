/* Fuzzes the reader of .npy files, and that of exported caches, whose entries are never stored. */
#include <jitind_npy.h>
#include <string.h>

#include "cache/archive.h"
#include "target.h"
#include "tensor/tensor.h"

enum {
    VERSION_AT = 6,
    HEADER_LENGTH_AT = 8,
    CACHE_LENGTH_AT = 16
};

static bool is_cache(const char *data, size_t bytes) {
    return fuzz_starts_with(data, bytes, "jitcache");
}

/* Most inputs have their length and checksum mended, or none would get past those. */
static void read_cache(ji_arena *arena, const char *data, size_t bytes) {
    char *file = ji_arena_copy(arena, data, bytes, 1);
    if (bytes >= CACHE_LENGTH_AT + sizeof(uint64_t) + sizeof(ji_digest) && data[bytes - 1]) {
        memcpy(file + CACHE_LENGTH_AT, &(uint64_t){bytes}, sizeof(uint64_t));
        ji_digest digest = ji_hash128(file, bytes - sizeof digest);
        memcpy(file + bytes - sizeof digest, &digest, sizeof digest);
    }
    ji_cache_rows rows = ji_cache_unpack(arena, "cache", file, bytes);
    size_t packed_bytes = 0;
    const void *packed = ji_cache_pack(arena, &rows, &packed_bytes);
    FUZZ_CHECK(packed_bytes == bytes && memcmp(packed, file, bytes) == 0);
}

void fuzz_read(const char *data, size_t bytes) {
    if (is_cache(data, bytes)) {
        fuzz_in_arena(read_cache, data, bytes);
        return;
    }
    ji_tensor *tensor = ji_npy_from_memory(data, bytes);
    if (fuzz_accepted(tensor != NULL))
        FUZZ_CHECK(ji_tensor_bytes(tensor) < bytes && ji_tensor_is_contiguous(tensor));
    fuzz_touch_tensor(tensor);
}

size_t fuzz_mutate(char *data, size_t bytes, size_t capacity) {
    if (is_cache(data, bytes) || bytes <= VERSION_AT)
        return LLVMFuzzerMutate(data, bytes, capacity);
    return fuzz_mutate_header(data, bytes, capacity, HEADER_LENGTH_AT,
                              data[VERSION_AT] == 1 ? 2 : 4);
}
