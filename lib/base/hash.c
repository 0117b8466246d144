/* The one file that sees xxHash. It is compiled in, so there is nothing to link. */
#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t ji_hash64(const void *data, size_t bytes) {
    return XXH3_64bits(data, bytes);
}

ji_digest ji_hash128(const void *data, size_t bytes) {
    XXH128_hash_t hash = XXH3_128bits(data, bytes);
    return (ji_digest){hash.low64, hash.high64};
}
