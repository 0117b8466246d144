/* What the tests of the tile routines share. */
#include "tile_support.h"

#include "tensor/dtype.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    GUARD = 1 << 16,
    ROOM = 1 << 20
};

static char last_name[64];

void tile_register(const char *name, void (*run)(const void *row)) {
    static const ji_isa isas[] = {JI_ISA_BASELINE, JI_ISA_AVX2, JI_ISA_AVX512};
    for (int32_t i = 0; i < JI_COUNT(isas); i++) {
        char full[128];
        (void)snprintf(full, sizeof full, "%s/%s", name, ji_isa_name(isas[i]));
        test_register(full, run, &isas[i]);
    }
}

ji_isa tile_require(const void *row) {
    ji_isa isa;
    if (ji_isa_choose(*(const ji_isa *)row, &isa) != JI_OK)
        test_skip("this CPU lacks the instruction set");
    return isa;
}

ji_routine *tile_find(ji_isa isa, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(last_name, sizeof last_name, format, arguments);
    va_end(arguments);
    ji_routine *routine = ji_routine_find(isa, last_name, strlen(last_name));
    if (!routine)
        FAIL("there is no routine %s", last_name);
    return routine;
}

const char *tile_name(void) {
    return last_name;
}

ji_tile tile_of(int64_t rows, int64_t cols) {
    return (ji_tile){.rows = rows, .cols = cols, .count = rows * cols};
}

static char *room_for(int slot, int64_t bytes) {
    static char *rooms[8];
    CHECK(bytes <= ROOM);
    if (!rooms[slot]) {
        char *all = mmap(NULL, GUARD + ROOM + GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(all != MAP_FAILED && mprotect(all + GUARD, ROOM, PROT_READ | PROT_WRITE) == 0);
        rooms[slot] = all + GUARD;
    }
    return rooms[slot];
}

void *tile_before_guard(int slot, int64_t bytes) {
    return memset(room_for(slot, bytes) + ROOM - bytes, TILE_FILLER, bytes);
}

void *tile_after_guard(int slot, int64_t bytes) {
    return memset(room_for(slot, bytes), TILE_FILLER, bytes);
}

long double tile_get(ji_dtype dtype, const void *data, int64_t at) {
    if (dtype == JI_F32)
        return ((const float *)data)[at];
    if (dtype == JI_F64)
        return ((const double *)data)[at];
    if (ji_dtype_is_half(dtype))
        return ji_half_to_float(dtype, ((const uint16_t *)data)[at]);
    int size = (int)ji_dtype_bytes(dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + at * size, size);
    if (dtype == JI_BOOL || ji_dtype_is_unsigned(dtype))
        return bits;
    return (int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size);
}

void tile_set_integer(ji_dtype dtype, void *data, int64_t at, uint64_t bits) {
    memcpy((char *)data + at * ji_dtype_bytes(dtype), &bits, ji_dtype_bytes(dtype));
}

void tile_set(ji_dtype dtype, void *data, int64_t at, long double value) {
    if (dtype == JI_F32)
        ((float *)data)[at] = (float)value;
    else if (dtype == JI_F64)
        ((double *)data)[at] = (double)value;
    else if (ji_dtype_is_half(dtype))
        ((uint16_t *)data)[at] = ji_float_to_half(dtype, (float)value);
    else
        tile_set_integer(dtype, data, at,
                         dtype == JI_BOOL ? value != 0 : (uint64_t)(__int128)value);
}

void tile_fill_awkward(test_random *random, ji_dtype dtype, void *data, int64_t count) {
    static const double reals[] = {0,      0.1,     0.5,       1,       2.5,      65504,
                                   65520,  0x1p-25, 0x1.8p-24, 0x1p-14, 0x1p-149, 0x1p23 - 0.5,
                                   0x1p31, 0x1p52,  0x1p63,    0x1p64,  INFINITY, 0x1p52 - 0.5,
                                   2049,   257,     NAN};
    int bits = 8 * (int)ji_dtype_bytes(dtype);
    for (int64_t i = 0; i < count; i++) {
        int64_t kind = test_between(random, 0, 3);
        uint64_t any = test_bits(random);
        int64_t sign = test_chance(random, 0.5) ? 1 : -1;
        if (dtype == JI_BOOL || kind == 0)
            tile_set_integer(dtype, data, i, dtype == JI_BOOL ? any >> 63 : any);
        else if (ji_dtype_is_float(dtype) && kind == 1)
            tile_set(dtype, data, i, copysign(reals[any % JI_COUNT(reals)], (double)sign));
        else if (ji_dtype_is_float(dtype))
            tile_set(dtype, data, i, test_between(random, -20, 20) / (kind == 2 ? 4.0L : 10.0L));
        else if (kind == 1)
            tile_set_integer(dtype, data, i, ((uint64_t)1 << (bits - 1)) - any % 2);
        else
            tile_set_integer(dtype, data, i, sign * test_between(random, 0, kind == 2 ? 3 : 70));
    }
}

bool tile_same(long double a, long double b) {
    return (isnan(a) && isnan(b)) || (a == b && !signbit(a) == !signbit(b));
}
