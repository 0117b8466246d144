/* xxHash (XXH3), for hash maps and for cache keys. */
#ifndef JI_HASH_H
#define JI_HASH_H

#include <stddef.h>
#include <stdint.h>

typedef struct ji_digest {
    uint64_t low;
    uint64_t high;
} ji_digest;

uint64_t ji_hash64(const void *data, size_t bytes);
ji_digest ji_hash128(const void *data, size_t bytes);

#endif
