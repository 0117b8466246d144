/* Runs of arithmetic for the host's cc, which can keep their values in registers.
 *
 * JI_FUSED expands a run twice. The first copy loops over the tile a few lanes at a time, with the
 * routines inline and the local values in arrays that the optimiser dissolves. The second takes the
 * remainder through the table, as libtcc takes the whole. Both apply the same vector functions, and
 * no lane depends on another, so the bits are the same. */
#ifndef JI_TILE_FUSED_H
#define JI_TILE_FUSED_H

#include "pointwise.h"

enum {
    JI_FUSED_LANES = 2 * JI_LANES,
    ji_is_fusing = 0 /* the first copy of a run declares its own */
};

/* Hides where a value came from. Merging a negation into a sum, say, changes the sign of a NaN. */
JI_INLINE ji_bits ji_opaque(ji_bits v) {
#if defined(JI_X86)
    __asm__("" : "+v"(v));
#elif defined(JI_NEON)
    __asm__("" : "+w"(v));
#endif
    return v;
}

/* Narrow types go no more lanes at a time than f32 does, so that what one routine stores in a local
 * value is what the next one loads. */
#define JI_FEW(R, A, pace, value)                                                                  \
    const int step = sizeof(ji_##R) == 8 || sizeof(ji_##A) == 8 ? JI_LANES / 2 : JI_LANES;         \
    const int64_t left = step;                                                                     \
    JI_UNROLL_##pace for (int at = 0; at < JI_FUSED_LANES; at += step) {                           \
        JI_RESULT(R, ji_opaque((ji_bits)(value)));                                                 \
    }
#define JI_UNROLL_QUICK JI_UNROLL
#define JI_UNROLL_SLOW JI_UNROLL
#define JI_UNROLL_LONG _Pragma("GCC unroll 1")

/* ji_few_NAME is the routine NAME for JI_FUSED_LANES elements, or null if it has no inline form. */
#define JI_FEW_UNARY(name, R, A, pace)                                                             \
    JI_INLINE void ji_few_##name(ji_tile *t, void *out, const void *a) {                           \
        JI_FEW(R, A, pace, ji_##name(JI_OPERAND(A, a)))                                            \
    }
#define JI_FEW_BINARY(name, R, A, pace)                                                            \
    JI_INLINE void ji_few_##name(ji_tile *t, void *out, const void *a, const void *b) {            \
        JI_FEW(R, A, pace, ji_##name(JI_OPERAND(A, a), JI_OPERAND(A, b)))                          \
    }
#define JI_FEW_CHOICE(name, R, A, pace)                                                            \
    JI_INLINE void ji_few_##name(ji_tile *t, void *out, const void *a, const void *b,              \
                                 const void *c) {                                                  \
        JI_FEW(R, A, pace, ji_##name(JI_OPERAND(u8, a), JI_OPERAND(A, b), JI_OPERAND(A, c)))       \
    }
#define JI_FEW_STEP(name, R, A, how)                                                               \
    JI_INLINE void ji_few_##name(ji_tile *t, void *out, const void *a, const void *b) {            \
        JI_ONE_STEP(JI_FEW, JI_SPREAD how)                                                         \
    }
#define JI_FEW_STEPS(name, R, A, how)                                                              \
    JI_INLINE void ji_few_##name(ji_tile *t, void *out, const void *a, const void *b,              \
                                 const void *c) {                                                  \
        JI_TWO_STEPS(JI_FEW, JI_SPREAD how)                                                        \
    }
#define JI_FEW_SCALAR_UNARY(name, R, A, function) static ji_unary *const ji_few_##name = 0;
#define JI_FEW_SCALAR_BINARY(name, R, A, function) static ji_binary *const ji_few_##name = 0;
#define JI_FEW_ALIAS(name, R, A, other)                                                            \
    static __typeof__(ji_few_##other) *const ji_few_##name = ji_few_##other;

#define JI_DEFINE_FEW(shape, name, R, A, how) JI_FEW_##shape(name, R, A, how)
JI_POINTWISE_ROWS(JI_DEFINE_FEW)

/* Only routines with no inline form see this, and they do not write to it. */
static const ji_tile ji_few_shape = {1, JI_FUSED_LANES, JI_FUSED_LANES};

/* A kernel sets `streams` to a constant. Where cc can see that, no test of it is left. */
JI_INLINE void ji_fetch_few(const char *const *ahead, int streams, int64_t lane) {
    JI_UNROLL for (int i = 0; i < JI_STREAMS; i++) {
        JI_UNROLL for (int at = 0; at < 4 * JI_FUSED_LANES; at += JI_LINE) {
            if (i < streams)
                __builtin_prefetch(ahead[i] + 4 * lane + at);
        }
    }
}

#define JI_ARITHMETIC(type, number, name)                                                          \
    (ji_is_fusing && ji_few_##name ? ji_few_##name : JI_IMPORT(type, number))

/* A local may share its slot with a result, whose earlier lanes the remainder must leave alone. */
#define JI_LOCAL(type, offset)                                                                     \
    (ji_is_fusing ? (type *)(ji_bits[4]){{0}} : (type *)JI_SLOT(offset) + lane)

#define JI_FUSED(shape, ...)                                                                       \
    {                                                                                              \
        const int64_t count = (shape).count;                                                       \
        const int streams = (int)(shape).streams;                                                  \
        const char *ahead[JI_STREAMS];                                                             \
        ji_take_streams(&(shape), ahead, 0);                                                       \
        int64_t lane = 0;                                                                          \
        for (; lane + JI_FUSED_LANES <= count; lane += JI_FUSED_LANES) {                           \
            enum {                                                                                 \
                ji_is_fusing = 1                                                                   \
            };                                                                                     \
            ji_tile *const part = (ji_tile *)&ji_few_shape;                                        \
            ji_fetch_few(ahead, streams, lane);                                                    \
            __VA_ARGS__                                                                            \
        }                                                                                          \
        if (lane < count) {                                                                        \
            ji_tile *const part = &(ji_tile){1, count - lane, count - lane};                       \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

#endif
