/* Makes tile routines from functions on vectors. The routine NAME applies ji_NAME.
 *
 * A row is X(shape, name, R, A, pace): the type of the results is R, and that of the operands A.
 * A row X(ALIAS, name, R, A, other) lists the earlier routine `other` under a second name, and
 * in a row of a SCALAR shape the last field is the function of one element. */
#ifndef JI_TILE_MAP_H
#define JI_TILE_MAP_H

#include "vector.h"

#define JI_DEFINE(shape, name, R, A, how) JI_DEFINE_##shape(name, R, A, how)
#define JI_LIST(shape, name, R, A, how) JI_LIST_##shape(name, how)

enum {
    JI_LINE = 64,
    JI_PACE_QUICK = 0, /* an unrolled loop */
    JI_PACE_SLOW,      /* an unrolled loop that fetches the next tile meanwhile */
    JI_PACE_LONG       /* so many instructions that one copy of them is enough */
};

/* `left` elements remain, and a vector holds `step` of them. A reduction's results for one row or a
 * few go through a chain of routines, and no load can be forwarded from a masked store. */
JI_INLINE ji_bits ji_load_some(const void *from, int64_t left, int step, int size) {
    if (JI_USUALLY(left >= step))
        return ji_load_low(from, step * size);
    if (size == 4 && left == 1)
        return ji_load_word(from, 4);
    if (size == 4 && left == 2)
        return ji_load_word(from, 8);
    return ji_load_part(from, left, size);
}

JI_INLINE void ji_store_some(void *to, ji_bits v, int64_t left, int step, int size) {
    if (JI_USUALLY(left >= step))
        ji_store_low(to, v, step * size);
    else if (size == 4 && left == 1)
        ji_store_low(to, v, 4);
    else if (size == 4 && left == 2)
        ji_store_low(to, v, 8);
    else
        ji_store_part(to, v, left, size);
}

/* Takes the tile's streams. Those not in use point at `idle`, so that the loop has no branch. */
JI_INLINE void ji_take_streams(ji_tile *t, const char *ahead[JI_STREAMS], const void *idle) {
    JI_UNROLL for (int i = 0; i < JI_STREAMS; i++) {
        ahead[i] = i < t->streams ? t->ahead[i] : idle;
    }
    t->streams = 0;
}

JI_INLINE void ji_fetch_streams(const char *const ahead[JI_STREAMS], int64_t offset) {
    JI_UNROLL for (int i = 0; i < JI_STREAMS; i++) {
        __builtin_prefetch(ahead[i] + offset);
    }
}

#define JI_OPERAND(T, from)                                                                        \
    ((ji_v##T)ji_load_some((const ji_##T *)(from) + at, left, step, sizeof(ji_##T)))
#define JI_RESULT(T, value)                                                                        \
    ji_store_some((ji_##T *)out + at, (ji_bits)(value), left, step, sizeof(ji_##T))

#define JI_MAP(R, A, pace, value)                                                                  \
    const int size = sizeof(ji_##R) > sizeof(ji_##A) ? sizeof(ji_##R) : sizeof(ji_##A);            \
    const int step = JI_VECTOR_BYTES / size;                                                       \
    const int64_t count = t->count;                                                                \
    const char *ahead[JI_STREAMS] = {0};                                                           \
    if (JI_PACE_##pace == JI_PACE_SLOW)                                                            \
        ji_take_streams(t, ahead, a);                                                              \
    int64_t at = 0;                                                                                \
    while (JI_PACE_##pace != JI_PACE_LONG && at < count - (2 * step - 1)) {                        \
        const int64_t left = step;                                                                 \
        if (JI_PACE_##pace == JI_PACE_SLOW)                                                        \
            ji_fetch_streams(ahead, (at) * (size));                                                \
        JI_RESULT(R, value);                                                                       \
        at += step;                                                                                \
        if (JI_PACE_##pace == JI_PACE_SLOW && JI_VECTOR_BYTES == JI_LINE)                          \
            ji_fetch_streams(ahead, (at) * (size));                                                \
        JI_RESULT(R, value);                                                                       \
        at += step;                                                                                \
    }                                                                                              \
    for (; at < count; at += step) {                                                               \
        const int64_t left = count - at;                                                           \
        JI_RESULT(R, value);                                                                       \
    }

/* The row of a STEP or of STEPS ends with a list: each step's op, and its operand's kind. */
#define JI_SPREAD(...) __VA_ARGS__
#define JI_TAKE_tile(from)
#define JI_TAKE_number(from) const ji_vf32 from##_number = ji_splat_f32(*(const float *)(from));
#define JI_STEP_tile(op, value, from) ji_##op##_f32(value, JI_OPERAND(f32, from))
#define JI_STEP_number(op, value, from) ji_##op##_f32(value, from##_number)
#define JI_ONE_STEP(...) JI_ONE_STEP_OF(__VA_ARGS__)
#define JI_ONE_STEP_OF(loop, op, kind)                                                             \
    JI_TAKE_##kind(b) loop(f32, f32, QUICK, JI_STEP_##kind(op, JI_OPERAND(f32, a), b))
#define JI_TWO_STEPS(...) JI_TWO_STEPS_OF(__VA_ARGS__)
#define JI_TWO_STEPS_OF(loop, op, kind, next, next_kind)                                           \
    JI_TAKE_##kind(b) JI_TAKE_##next_kind(c) loop(                                                 \
        f32, f32, QUICK, JI_STEP_##next_kind(next, JI_STEP_##kind(op, JI_OPERAND(f32, a), b), c))

#define JI_DEFINE_UNARY(name, R, A, pace)                                                          \
    static void name(ji_tile *t, void *out, const void *a) {                                       \
        JI_MAP(R, A, pace, ji_##name(JI_OPERAND(A, a)))                                            \
    }
#define JI_DEFINE_BINARY(name, R, A, pace)                                                         \
    static void name(ji_tile *t, void *out, const void *a, const void *b) {                        \
        JI_MAP(R, A, pace, ji_##name(JI_OPERAND(A, a), JI_OPERAND(A, b)))                          \
    }
#define JI_DEFINE_CHOICE(name, R, A, pace)                                                         \
    static void name(ji_tile *t, void *out, const void *a, const void *b, const void *c) {         \
        JI_MAP(R, A, pace, ji_##name(JI_OPERAND(u8, a), JI_OPERAND(A, b), JI_OPERAND(A, c)))       \
    }
#define JI_DEFINE_STEP(name, R, A, how)                                                            \
    static void name(ji_tile *t, void *out, const void *a, const void *b) {                        \
        JI_ONE_STEP(JI_MAP, JI_SPREAD how)                                                         \
    }
#define JI_DEFINE_STEPS(name, R, A, how)                                                           \
    static void name(ji_tile *t, void *out, const void *a, const void *b, const void *c) {         \
        JI_TWO_STEPS(JI_MAP, JI_SPREAD how)                                                        \
    }
#define JI_DEFINE_SCALAR_UNARY(name, R, A, function)                                               \
    static void name(ji_tile *t, void *out, const void *a) {                                       \
        for (int64_t i = 0; i < t->count; i++)                                                     \
            ((ji_##R *)out)[i] = (ji_##R)function(((const ji_##A *)a)[i]);                         \
    }
#define JI_DEFINE_SCALAR_BINARY(name, R, A, function)                                              \
    static void name(ji_tile *t, void *out, const void *a, const void *b) {                        \
        for (int64_t i = 0; i < t->count; i++)                                                     \
            ((ji_##R *)out)[i] = function(((const ji_##A *)a)[i], ((const ji_##A *)b)[i]);         \
    }
#define JI_DEFINE_ALIAS(name, R, A, other)

#define JI_LIST_UNARY(name, how) JI_ROUTINE(name)
#define JI_LIST_BINARY(name, how) JI_ROUTINE(name)
#define JI_LIST_CHOICE(name, how) JI_ROUTINE(name)
#define JI_LIST_STEP(name, how) JI_ROUTINE(name)
#define JI_LIST_STEPS(name, how) JI_ROUTINE(name)
#define JI_LIST_SCALAR_UNARY(name, how) JI_ROUTINE(name)
#define JI_LIST_SCALAR_BINARY(name, how) JI_ROUTINE(name)
#define JI_LIST_ALIAS(name, other) JI_ALIAS(name, other)

#endif
