/* CRC-32 as ZIP has it, sixteen bytes at a time. The loader links nothing, so not zlib either. */
#include <pthread.h>

#include "aot/zip.h"

enum {
    SLICES = 16
};

/* tables[n][b] is what the byte b adds to the remainder when n more bytes follow it. */
static uint32_t tables[SLICES][256];
static pthread_once_t tables_made = PTHREAD_ONCE_INIT;

static void make_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int32_t bit = 0; bit < 8 * SLICES; bit++) {
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
            tables[bit / 8][byte] = remainder;
        }
    }
}

uint32_t ji_crc32(uint32_t crc, const void *data, size_t bytes) {
    pthread_once(&tables_made, make_tables);
    const uint8_t *next = data;
    uint32_t remainder = ~crc;
    for (; bytes >= SLICES; bytes -= SLICES, next += SLICES) {
        uint32_t sum = 0;
#pragma GCC unroll 16
        for (int32_t i = SLICES - 1; i >= 0; i--)
            sum ^= tables[SLICES - 1 - i][next[i] ^ (i < 4 ? remainder >> 8 * i & 0xff : 0)];
        remainder = sum;
    }
    for (size_t i = 0; i < bytes; i++)
        remainder = remainder >> 8 ^ tables[0][(remainder ^ next[i]) & 0xff];
    return ~remainder;
}
