/* One machine register as a vector, and the few operations that C's operators do not give.
 *
 * The compiler's flags choose the width. Every helper has a generic form for 16-byte registers,
 * and only this file and lanes.h know intrinsics. A comparison gives a mask: a signed vector
 * whose lanes are all ones or all zeros. A cast between vector types keeps the bits. */
#ifndef JI_TILE_VECTOR_H
#define JI_TILE_VECTOR_H

#include "abi.h"
#include "table.h"

#include <stdbool.h>

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define JI_VECTOR_BYTES 64
#define JI_X86(name) _mm512_##name
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define JI_VECTOR_BYTES 32
#define JI_X86(name) _mm256_##name
#else
#define JI_VECTOR_BYTES 16
#ifdef __SSE2__
#define JI_X86(name) _mm_##name
#elif defined(__aarch64__)
#define JI_NEON
#endif
#endif

#if JI_VECTOR_BYTES == 32 && !defined(__clang__) && !defined(_IMMINTRIN_H_INCLUDED)
/* GCC takes five times as long over the whole of <immintrin.h> as over the parts in use. */
/* clang-format off */
#define _IMMINTRIN_H_INCLUDED
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#include <f16cintrin.h>
#undef _IMMINTRIN_H_INCLUDED
/* clang-format on */
#elif JI_VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(JI_X86)
#include <emmintrin.h>
#elif defined(JI_NEON)
#include <arm_neon.h>
#endif

#define JI_LANES (JI_VECTOR_BYTES / 4) /* of 32 bits */
#define JI_LANES_OF(type) (JI_VECTOR_BYTES / (int)sizeof(type))
#ifdef JI_NEON
#define JI_REGISTERS 32
#define JI_HAS_FMA 1
#else
#define JI_REGISTERS (JI_VECTOR_BYTES == 64 ? 32 : 16)
#define JI_HAS_FMA (JI_VECTOR_BYTES > 16)
#endif

#ifdef __OPTIMIZE__
#define JI_INLINE static inline __attribute__((always_inline, unused))
#else /* nothing would fold the sizes, and GCC would warn of every branch that they rule out */
#define JI_INLINE static inline __attribute__((unused))
#endif
#define JI_OUTLINE static __attribute__((noinline, unused))
#ifdef __clang__ /* given a count, it unrolls before inlining has shown the real one */
#define JI_UNROLL _Pragma("clang loop unroll(full)")
#else
#define JI_UNROLL _Pragma("GCC unroll 32")
#endif
#define JI_RARELY(condition) __builtin_expect(!!(condition), 0)
#define JI_USUALLY(condition) __builtin_expect(!!(condition), 1)

#define JI_VECTOR __attribute__((vector_size(JI_VECTOR_BYTES)))
typedef float ji_vf32 JI_VECTOR;
typedef double ji_vf64 JI_VECTOR;
typedef int32_t ji_vi32 JI_VECTOR;
typedef int64_t ji_vi64 JI_VECTOR;
typedef uint8_t ji_vu8 JI_VECTOR;
typedef uint16_t ji_vu16 JI_VECTOR;
typedef uint32_t ji_vu32 JI_VECTOR;
typedef uint64_t ji_vu64 JI_VECTOR;
typedef long long ji_bits JI_VECTOR; /* a register of no particular type */

/* ---- Shuffles. Lane i of JI_SHUFFLE is lane index(i, x) of a followed by b, 32 bits each. */

#define JI_FOUR(f, i, x) f((i), x), f((i) + 1, x), f((i) + 2, x), f((i) + 3, x)
#if JI_LANES == 16
#define JI_EACH_LANE(f, x) JI_FOUR(f, 0, x), JI_FOUR(f, 4, x), JI_FOUR(f, 8, x), JI_FOUR(f, 12, x)
#elif JI_LANES == 8
#define JI_EACH_LANE(f, x) JI_FOUR(f, 0, x), JI_FOUR(f, 4, x)
#else
#define JI_EACH_LANE(f, x) JI_FOUR(f, 0, x)
#endif

#ifdef __clang__
#define JI_PICK(index_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define JI_PICK(index_type, a, b, ...) __builtin_shuffle(a, b, (index_type){__VA_ARGS__})
#endif
#define JI_SHUFFLE(a, b, index, x) JI_PICK(ji_vi32, a, b, JI_EACH_LANE(index, x))

#define JI_FROM(i, first) ((i) + (first))
#define JI_DOWN_FROM(i, first) ((first) - (i))
#define JI_ALTERNATE(i, first) (2 * (i) + (first))
#define JI_PARTNER(i, distance) (((i) ^ (distance)) % JI_LANES)
#define JI_ZIP(i, first) ((i) / 4 * 4 + (first) + (i) % 4 / 2 + (i) % 2 * JI_LANES)
#define JI_LOW_BLOCKS(i, size) ((i) / (size) % 2 ? JI_LANES - (size) + (i) : (i))
#define JI_HIGH_BLOCKS(i, size) ((i) / (size) % 2 ? JI_LANES + (i) : (i) + (size))

JI_INLINE ji_vi32 ji_lane_numbers(void) {
    return (ji_vi32){JI_EACH_LANE(JI_FROM, 0)};
}

/* Lane i is v[indices[i] mod JI_LANES]. */
JI_INLINE ji_vf32 ji_permute_f32(ji_vf32 v, ji_vi32 indices) {
#if JI_VECTOR_BYTES == 64
    return _mm512_permutexvar_ps((ji_bits)indices, v);
#elif JI_VECTOR_BYTES == 32
    return _mm256_permutevar8x32_ps(v, (ji_bits)indices);
#elif defined(JI_NEON)
    return (ji_vf32)vqtbl1q_u8((uint8x16_t)v,
                               (uint8x16_t)((indices & 3) * 0x04040404 + 0x03020100));
#else
    indices &= 3;
    return (ji_vf32){v[indices[0]], v[indices[1]], v[indices[2]], v[indices[3]]};
#endif
}

#define JI_EXCHANGE_BLOCKS(rows, size)                                                             \
    JI_UNROLL for (int pair = 0; pair < JI_LANES / 2; pair++) {                                    \
        int i = pair + pair / (size) * (size);                                                     \
        ji_vf32 upper = (rows)[i];                                                                 \
        (rows)[i] = JI_SHUFFLE(upper, (rows)[i + (size)], JI_LOW_BLOCKS, size);                    \
        (rows)[i + (size)] = JI_SHUFFLE(upper, (rows)[i + (size)], JI_HIGH_BLOCKS, size);          \
    }

/* Transposes each 4x4 block in place, then moves the blocks. */
JI_INLINE void ji_transpose_f32(ji_vf32 rows[JI_LANES]) {
    JI_UNROLL for (int i = 0; i < JI_LANES; i += 4) {
        ji_vf32 a = JI_SHUFFLE(rows[i], rows[i + 2], JI_ZIP, 0);
        ji_vf32 b = JI_SHUFFLE(rows[i], rows[i + 2], JI_ZIP, 2);
        ji_vf32 c = JI_SHUFFLE(rows[i + 1], rows[i + 3], JI_ZIP, 0);
        ji_vf32 d = JI_SHUFFLE(rows[i + 1], rows[i + 3], JI_ZIP, 2);
        rows[i] = JI_SHUFFLE(a, c, JI_ZIP, 0);
        rows[i + 1] = JI_SHUFFLE(a, c, JI_ZIP, 2);
        rows[i + 2] = JI_SHUFFLE(b, d, JI_ZIP, 0);
        rows[i + 3] = JI_SHUFFLE(b, d, JI_ZIP, 2);
    }
#if JI_LANES > 4
    JI_EXCHANGE_BLOCKS(rows, 4)
#endif
#if JI_LANES > 8
    JI_EXCHANGE_BLOCKS(rows, 8)
#endif
}

/* ---- Memory. No alignment is needed. A part is the low `count` elements of `size` bytes, from
 * none to all: nothing past them is touched, and they load with zeros above. */

JI_INLINE ji_bits ji_load_bits(const void *from) {
    ji_bits v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

JI_INLINE void ji_store_bits(void *to, ji_bits v) {
    __builtin_memcpy(to, &v, sizeof v);
}

#if JI_VECTOR_BYTES == 64
JI_INLINE uint64_t ji_low_bits(int64_t count) {
    return count < 64 ? ((uint64_t)1 << count) - 1 : ~(uint64_t)0;
}

JI_INLINE ji_bits ji_load_part(const void *from, int64_t count, int size) {
    return _mm512_maskz_loadu_epi8(ji_low_bits(count * size), from);
}

JI_INLINE void ji_store_part(void *to, ji_bits v, int64_t count, int size) {
    _mm512_mask_storeu_epi8(to, ji_low_bits(count * size), v);
}
#else
JI_OUTLINE void ji_copy_short(char *to, const char *from, int64_t bytes) {
    JI_UNROLL for (int piece = JI_VECTOR_BYTES; piece > 0; piece /= 2) {
        if (bytes & piece) {
            __builtin_memcpy(to, from, piece);
            to += piece;
            from += piece;
        }
    }
}

JI_OUTLINE ji_bits ji_load_bytes(const void *from, int64_t bytes) {
    ji_bits v = {0};
    ji_copy_short((char *)&v, from, bytes);
    return v;
}

JI_OUTLINE void ji_store_bytes(void *to, ji_bits v, int64_t bytes) {
    ji_copy_short(to, (const char *)&v, bytes);
}

JI_INLINE ji_bits ji_load_part(const void *from, int64_t count, int size) {
#if JI_VECTOR_BYTES == 32
    if (size >= 4)
        return _mm256_maskload_epi32(from, (ji_bits)(ji_lane_numbers() < (int)count * (size / 4)));
#elif defined(JI_NEON) /* a call would send a product's sums to memory and back */
    if (size >= 4) {
        ji_vu32 words = {0};
        JI_UNROLL for (int64_t i = 0; i < JI_LANES; i++) {
            uint32_t word = 0;
            if (i < count * (size / 4))
                __builtin_memcpy(&word, (const char *)from + 4 * i, 4);
            words[i] = word;
        }
        return (ji_bits)words;
    }
#endif
    return ji_load_bytes(from, count * size);
}

JI_INLINE void ji_store_part(void *to, ji_bits v, int64_t count, int size) {
#if JI_VECTOR_BYTES == 32
    if (size >= 4) {
        _mm256_maskstore_epi32(to, (ji_bits)(ji_lane_numbers() < (int)count * (size / 4)), v);
        return;
    }
#endif
    ji_store_bytes(to, v, count * size);
}
#endif

/* Loads up to 8 bytes, with zeros above. */
JI_INLINE ji_bits ji_load_word(const void *from, int bytes) {
    long long low = 0;
    __builtin_memcpy(&low, from, bytes);
    return (ji_bits){low};
}

/* Loads a constant power of two of bytes. What lies above them is unspecified. */
JI_INLINE ji_bits ji_load_low(const void *from, int bytes) {
    if (bytes == JI_VECTOR_BYTES)
        return ji_load_bits(from);
#if JI_VECTOR_BYTES == 64
    if (bytes == 32)
        return _mm512_castsi256_si512(_mm256_loadu_si256(from));
    return _mm512_castsi128_si512(bytes == 16 ? _mm_loadu_si128(from) : _mm_loadl_epi64(from));
#else
#if JI_VECTOR_BYTES == 32
    if (bytes == 16)
        return _mm256_castsi128_si256(_mm_loadu_si128(from));
#endif
    return ji_load_word(from, bytes);
#endif
}

JI_INLINE void ji_store_low(void *to, ji_bits v, int bytes) {
    __builtin_memcpy(to, &v, bytes);
}

/* Takes a cache line from any other core too. Processors that lack the instruction skip it. */
JI_INLINE void ji_fetch_to_write(const void *address) {
#if JI_VECTOR_BYTES > 16
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* ---- Masks. */

JI_INLINE ji_bits ji_select_bits(ji_bits mask, ji_bits yes, ji_bits no) {
#if JI_VECTOR_BYTES == 32
    return _mm256_blendv_epi8(no, yes, mask);
#else
    return (mask & yes) | (~mask & no);
#endif
}

/* Bit i is set if lane i is. */
JI_INLINE unsigned ji_lane_bits(ji_vi32 mask) {
#if JI_VECTOR_BYTES == 64
    return _mm512_movepi32_mask((ji_bits)mask);
#elif defined(JI_X86)
    return JI_X86(movemask_ps)((ji_vf32)mask);
#elif defined(JI_NEON)
    return vaddvq_u32((uint32x4_t)(mask & (ji_vi32){1, 2, 4, 8}));
#else
    mask &= (ji_vi32){1, 2, 4, 8};
    return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

JI_INLINE bool ji_any_lane(ji_vi32 mask) {
    return ji_lane_bits(mask) != 0;
}

/* ---- For each type: ji_splat_f32, ji_load_f32, ji_store_f32, ji_load_part_f32,
 * ji_store_part_f32, ji_select_f32, and so on. */

#define JI_TYPED_HELPERS(T, scalar, mask_type)                                                     \
    typedef scalar ji_##T;                                                                         \
    typedef mask_type ji_mask_##T;                                                                 \
    JI_INLINE ji_v##T ji_splat_##T(ji_##T x) {                                                     \
        return x - (ji_v##T){0};                                                                   \
    }                                                                                              \
    JI_INLINE ji_v##T ji_load_##T(const ji_##T *from) {                                            \
        ji_v##T v;                                                                                 \
        __builtin_memcpy(&v, from, sizeof v);                                                      \
        return v;                                                                                  \
    }                                                                                              \
    JI_INLINE void ji_store_##T(ji_##T *to, ji_v##T v) {                                           \
        __builtin_memcpy(to, &v, sizeof v);                                                        \
    }                                                                                              \
    JI_INLINE ji_v##T ji_load_part_##T(const ji_##T *from, int64_t count) {                        \
        return (ji_v##T)ji_load_part(from, count, sizeof *from);                                   \
    }                                                                                              \
    JI_INLINE void ji_store_part_##T(ji_##T *to, ji_v##T v, int64_t count) {                       \
        ji_store_part(to, (ji_bits)v, count, sizeof *to);                                          \
    }                                                                                              \
    JI_INLINE ji_v##T ji_select_##T(ji_mask_##T mask, ji_v##T yes, ji_v##T no) {                   \
        return (ji_v##T)ji_select_bits((ji_bits)mask, (ji_bits)yes, (ji_bits)no);                  \
    }

JI_TYPED_HELPERS(f32, float, ji_vi32)
JI_TYPED_HELPERS(f64, double, ji_vi64)
JI_TYPED_HELPERS(i32, int32_t, ji_vi32)
JI_TYPED_HELPERS(i64, int64_t, ji_vi64)
JI_TYPED_HELPERS(u8, uint8_t, ji_vu8)
JI_TYPED_HELPERS(u16, uint16_t, ji_vu16)
JI_TYPED_HELPERS(u32, uint32_t, ji_vi32)
JI_TYPED_HELPERS(u64, uint64_t, ji_vi64)

/* ---- Floats. ji_fma_f32 is a * b + c, rounded once only if JI_HAS_FMA. ji_greater_f32 and
 * ji_lesser_f32 give b if either is NaN or they are equal. */

#ifdef JI_NEON
#define JI_FMA(T, suffix, a, b, c) vfmaq_##T(c, a, b)
#elif JI_HAS_FMA
#define JI_FMA(T, suffix, a, b, c) JI_X86(fmadd_##suffix)(a, b, c)
#else
#define JI_FMA(T, suffix, a, b, c) ((a) * (b) + (c))
#endif

#ifdef JI_X86
#define JI_EXTREME(T, instruction, a, beats, b) JI_X86(instruction)(a, b)
#else
#define JI_EXTREME(T, instruction, a, beats, b) ji_select_##T(a beats b, a, b)
#endif

#ifdef JI_X86
#define JI_ROOT(T, instruction, builtin, v) v = JI_X86(instruction)(v)
#elif defined(JI_NEON)
#define JI_ROOT(T, instruction, builtin, v) v = vsqrtq_##T(v)
#else
#define JI_ROOT(T, instruction, builtin, v)                                                        \
    for (unsigned i = 0; i < sizeof(v) / sizeof((v)[0]); i++)                                      \
    (v)[i] = builtin((v)[i])
#endif

#define JI_FLOAT_HELPERS(T, suffix, scalar_root)                                                   \
    JI_INLINE ji_v##T ji_fma_##T(ji_v##T a, ji_v##T b, ji_v##T c) {                                \
        return JI_FMA(T, suffix, a, b, c);                                                         \
    }                                                                                              \
    JI_INLINE ji_v##T ji_greater_##T(ji_v##T a, ji_v##T b) {                                       \
        return JI_EXTREME(T, max_##suffix, a, >, b);                                               \
    }                                                                                              \
    JI_INLINE ji_v##T ji_lesser_##T(ji_v##T a, ji_v##T b) {                                        \
        return JI_EXTREME(T, min_##suffix, a, <, b);                                               \
    }                                                                                              \
    JI_INLINE ji_v##T ji_sqrt_##T(ji_v##T v) {                                                     \
        JI_ROOT(T, sqrt_##suffix, scalar_root, v);                                                 \
        return v;                                                                                  \
    }

JI_FLOAT_HELPERS(f32, ps, __builtin_sqrtf)
JI_FLOAT_HELPERS(f64, pd, __builtin_sqrt)

/* ---- Across lanes, in a fixed order. */

#define JI_ACROSS_AT(v, combine, distance)                                                         \
    if ((distance) < JI_LANES && (distance) * sizeof(float) >= sizeof((v)[0]))                     \
    (v) = combine(v, (__typeof__(v))JI_SHUFFLE((ji_vf32)(v), (ji_vf32)(v), JI_PARTNER, distance))

/* Leaves the result in v[0]. The lanes have 32 or 64 bits. */
#define JI_ACROSS(v, combine)                                                                      \
    JI_ACROSS_AT(v, combine, 8);                                                                   \
    JI_ACROSS_AT(v, combine, 4);                                                                   \
    JI_ACROSS_AT(v, combine, 2);                                                                   \
    JI_ACROSS_AT(v, combine, 1)
#define JI_PLUS(a, b) ((a) + (b))

JI_INLINE float ji_sum_lanes_f32(ji_vf32 v) {
    JI_ACROSS(v, JI_PLUS);
    return v[0];
}

/* A NaN may be lost. */
JI_INLINE float ji_greatest_lane_f32(ji_vf32 v) {
    JI_ACROSS(v, ji_greater_f32);
    return v[0];
}

#endif
