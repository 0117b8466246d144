/* Changing the width or the type of a vector's lanes. Whichever side has the narrower lanes uses
 * only the low part of its register; what lies above is ignored, or unspecified. */
#ifndef JI_TILE_LANES_H
#define JI_TILE_LANES_H

#include "vector.h"

#if JI_VECTOR_BYTES == 64
#define JI_HALF(v) _mm512_castsi512_si256((ji_bits)(v))
#define JI_HALF_F32(v) _mm512_castps512_ps256(v)
#define JI_SIXTEEN_BYTES(v) _mm512_castsi512_si128(v)
#define JI_WHOLE(half) _mm512_castsi256_si512((__m256i)(half))
#elif JI_VECTOR_BYTES == 32
#define JI_HALF(v) _mm256_castsi256_si128((ji_bits)(v))
#define JI_HALF_F32(v) _mm256_castps256_ps128(v)
#define JI_SIXTEEN_BYTES(v) JI_HALF(v)
#define JI_WHOLE(half) _mm256_castsi128_si256((__m128i)(half))
#else
#define JI_HALF(v) ((ji_bits)(v))
#define JI_HALF_F32(v) (v)
#define JI_WHOLE(half) (half)
#endif

#define JI_LOW_HALVES(i, size) ((i) < (size) ? (i) : (i) + (size))

JI_INLINE ji_vf32 ji_high_half(ji_vf32 v) {
    return JI_SHUFFLE(v, v, JI_PARTNER, JI_LANES / 2);
}

JI_INLINE ji_vf32 ji_join_halves(ji_vf32 low, ji_vf32 high) {
    return JI_SHUFFLE(low, high, JI_LOW_HALVES, JI_LANES / 2);
}

/* ---- Integers. Sizes are constants, in bytes. Widening adds zeros, and narrowing wraps. */

JI_INLINE ji_bits ji_widen(ji_bits v, int from, int to) {
#if JI_VECTOR_BYTES > 16
    if (from == to)
        return v;
    if (from == 4)
        return JI_X86(cvtepu32_epi64)(JI_HALF(v));
    if (from == 2)
        return JI_X86(cvtepu16_epi32)(JI_HALF(v));
    if (to == 2)
        return JI_X86(cvtepu8_epi16)(JI_HALF(v));
    return to == 4 ? JI_X86(cvtepu8_epi32)(JI_SIXTEEN_BYTES(v))
                   : JI_X86(cvtepu8_epi64)(JI_SIXTEEN_BYTES(v));
#else
    if (from == 1 && to > 1)
        v = (ji_bits)JI_PICK(ji_vu8, (ji_vu8)v, (ji_vu8){0}, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5,
                             21, 6, 22, 7, 23);
    if (from <= 2 && to > 2)
        v = (ji_bits)JI_PICK(ji_vu16, (ji_vu16)v, (ji_vu16){0}, 0, 8, 1, 9, 2, 10, 3, 11);
    if (from <= 4 && to > 4)
        v = (ji_bits)JI_PICK(ji_vu32, (ji_vu32)v, (ji_vu32){0}, 0, 4, 1, 5);
    return v;
#endif
}

JI_INLINE ji_bits ji_narrow_32(ji_bits v, int to) {
#if JI_VECTOR_BYTES == 64
    return to == 2 ? JI_WHOLE(_mm512_cvtepi32_epi16(v))
                   : _mm512_castsi128_si512(_mm512_cvtepi32_epi8(v));
#elif JI_VECTOR_BYTES == 32
    v = _mm256_shuffle_epi8(v, _mm256_set1_epi64x(to == 2 ? 0x0d0c090805040100 : 0x0c080400));
    __m128i high = _mm256_extracti128_si256(v, 1);
    return JI_WHOLE(to == 2 ? _mm_unpacklo_epi64(JI_HALF(v), high)
                            : _mm_unpacklo_epi32(JI_HALF(v), high));
#else
    v = (ji_bits)JI_PICK(ji_vu16, (ji_vu16)v, (ji_vu16)v, 0, 2, 4, 6, 8, 10, 12, 14);
    if (to == 1)
        v = (ji_bits)JI_PICK(ji_vu8, (ji_vu8)v, (ji_vu8){0}, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20,
                             22, 24, 26, 28, 30);
    return v;
#endif
}

/* `from` is 4 or 8. */
JI_INLINE ji_bits ji_narrow(ji_bits v, int from, int to) {
    if (from > 4 && to <= 4)
        v = (ji_bits)JI_SHUFFLE((ji_vi32)v, (ji_vi32)v, JI_ALTERNATE, 0);
    return to < 4 ? ji_narrow_32(v, to) : v;
}

/* ---- Floats. As on x86, what does not fit an i32 becomes INT32_MIN. */

#ifdef JI_X86
#define JI_CONVERSION(name, R, A, on_x86, on_neon, lane)                                           \
    JI_INLINE ji_v##R ji_cast_##name(ji_v##A v) {                                                  \
        return (ji_v##R)(on_x86);                                                                  \
    }
#elif defined(JI_NEON)
#define JI_CONVERSION(name, R, A, on_x86, on_neon, lane)                                           \
    JI_INLINE ji_v##R ji_cast_##name(ji_v##A v) {                                                  \
        return (ji_v##R)(on_neon);                                                                 \
    }
#define JI_ALL_FITTED(T, v)                                                                        \
    ji_select_##T(((v) > -0x1p31F) & ((v) < 0x1p31F), v, ji_splat_##T(-0x1p31F))
#else
#define JI_CONVERSION(name, R, A, on_x86, on_neon, lane)                                           \
    JI_INLINE ji_v##R ji_cast_##name(ji_v##A v) {                                                  \
        ji_v##R result = {0};                                                                      \
        for (int i = 0; i < JI_LANES_OF(ji_##R) && i < JI_LANES_OF(ji_##A); i++)                   \
            result[i] = (ji_##R)(lane);                                                            \
        return result;                                                                             \
    }
#endif
#define JI_FITTED(x) ((x) > -0x1p31 && (x) < 0x1p31 ? (x) : -0x1p31)

JI_CONVERSION(f32_f64, f64, f32, JI_X86(cvtps_pd)(JI_HALF_F32(v)), vcvt_f64_f32(vget_low_f32(v)),
              v[i])
JI_CONVERSION(f64_f32, f32, f64, JI_WHOLE(JI_X86(cvtpd_ps)(v)),
              vcombine_f32(vcvt_f32_f64(v), vdup_n_f32(0)), v[i])
JI_CONVERSION(i32_f64, f64, i32, JI_X86(cvtepi32_pd)(JI_HALF(v)),
              vcvtq_f64_s64(vmovl_s32(vget_low_s32(v))), v[i])
JI_CONVERSION(f64_i32, i32, f64, JI_WHOLE(JI_X86(cvttpd_epi32)(v)),
              ji_narrow((ji_bits)vcvtq_s64_f64(JI_ALL_FITTED(f64, v)), 8, 4), JI_FITTED(v[i]))
JI_CONVERSION(f32_i32, i32, f32, JI_X86(cvttps_epi32)(v), vcvtq_s32_f32(JI_ALL_FITTED(f32, v)),
              JI_FITTED(v[i]))

/* Applies a function of two f64 vectors to each half of two f32 vectors. */
#define JI_IN_DOUBLE(function, a, b)                                                               \
    ji_join_halves(ji_cast_f64_f32(function(ji_cast_f32_f64(a), ji_cast_f32_f64(b))),              \
                   ji_cast_f64_f32(function(ji_cast_f32_f64(ji_high_half(a)),                      \
                                            ji_cast_f32_f64(ji_high_half(b)))))

#if JI_VECTOR_BYTES > 16
JI_INLINE ji_vf32 ji_cast_f16_f32(ji_vu16 v) {
    return JI_X86(cvtph_ps)(JI_HALF(v));
}

JI_INLINE ji_vu16 ji_cast_f32_f16(ji_vf32 v) {
    return (ji_vu16)JI_WHOLE(JI_X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(JI_NEON)
JI_INLINE ji_vf32 ji_cast_f16_f32(ji_vu16 v) {
    return vcvt_f32_f16((float16x4_t)vget_low_u16(v));
}

JI_INLINE ji_vu16 ji_cast_f32_f16(ji_vf32 v) {
    return vcombine_u16((uint16x4_t)vcvt_f16_f32(v), vdup_n_u16(0));
}
#else
JI_INLINE ji_vf32 ji_cast_f16_f32(ji_vu16 v) {
    ji_vi32 bits = (ji_vi32)ji_widen((ji_bits)v, 2, 4);
    ji_vi32 size = bits & 0x7fff;
    ji_vi32 normal = ((size << 13) + (112 << 23)) | ((size >= 0x7c00) & 0x7f800000);
    ji_vf32 subnormal = __builtin_convertvector(size, ji_vf32) * 0x1p-24F;
    ji_vi32 result = ji_select_i32(size < 0x400, (ji_vi32)subnormal, normal);
    return (ji_vf32)((ji_vu32)result | (ji_vu32)(bits ^ size) << 16);
}

JI_INLINE ji_vu16 ji_cast_f32_f16(ji_vf32 v) {
    ji_vu32 bits = (ji_vu32)v & 0x7fffffff;
    ji_vf32 size = (ji_vf32)bits;
    ji_vu32 normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    ji_vu32 subnormal = (ji_vu32)(size + 0.5F) & 0x7ff; /* the sum's last place is 2^-24 */
    ji_vu32 result = ji_select_u32(size < 0x1p-14F, subnormal, normal);
    result = ji_select_u32(size < 65520, result, 0x7c00 | ((ji_vu32)(bits > 0x7f800000) & 0x200));
    return (ji_vu16)ji_narrow((ji_bits)(result | ((ji_vu32)v ^ bits) >> 16), 4, 2);
}
#endif

/* ---- Rounding to whole numbers: ji_round_f32, ji_floor_f32, ji_ceil_f32, ji_trunc_f32. */

#if JI_VECTOR_BYTES > 16
#if JI_VECTOR_BYTES == 64
#define JI_ROUND(suffix, v, way) _mm512_roundscale_##suffix(v, (way) | _MM_FROUND_NO_EXC)
#else
#define JI_ROUND(suffix, v, way) _mm256_round_##suffix(v, (way) | _MM_FROUND_NO_EXC)
#endif
#define JI_ROUNDING(name, T, suffix, way, down, up)                                                \
    JI_INLINE ji_v##T ji_##name##_##T(ji_v##T v) {                                                 \
        return JI_ROUND(suffix, v, _MM_FROUND_TO_##way);                                           \
    }
#elif defined(JI_NEON)
#define JI_TO_NEAREST_INT(T) vrndnq_##T
#define JI_TO_NEG_INF(T) vrndmq_##T
#define JI_TO_POS_INF(T) vrndpq_##T
#define JI_TO_ZERO(T) vrndq_##T
#define JI_ROUNDING(name, T, suffix, way, down, up)                                                \
    JI_INLINE ji_v##T ji_##name##_##T(ji_v##T v) {                                                 \
        return JI_TO_##way(T)(v);                                                                  \
    }
#else
/* Rounds the magnitude to the nearest, then takes a step if that went the wrong way. */
#define JI_ROUNDING(name, T, suffix, way, down, up)                                                \
    JI_INLINE ji_v##T ji_##name##_##T(ji_v##T v) {                                                 \
        const ji_##T whole = sizeof(ji_##T) == 4 ? 0x1p23F : 0x1p52F;                              \
        ji_mask_##T one = (ji_mask_##T)ji_splat_##T(1);                                            \
        ji_mask_##T sign = (ji_mask_##T)v & (ji_mask_##T)ji_splat_##T(-0.0F);                      \
        ji_v##T size = (ji_v##T)((ji_mask_##T)v ^ sign);                                           \
        ji_v##T near = (size + whole) - whole;                                                     \
        near += (ji_v##T)((near < size) & (up)&one) - (ji_v##T)((near > size) & (down)&one);       \
        return ji_select_##T(size < whole, (ji_v##T)((ji_mask_##T)near | sign), v);                \
    }
#endif

#define JI_ROUNDINGS(T, suffix)                                                                    \
    JI_ROUNDING(round, T, suffix, NEAREST_INT, 0, 0)                                               \
    JI_ROUNDING(floor, T, suffix, NEG_INF, v > 0, v < 0)                                           \
    JI_ROUNDING(ceil, T, suffix, POS_INF, v<0, v> 0)                                               \
    JI_ROUNDING(trunc, T, suffix, ZERO, -1, 0)

JI_ROUNDINGS(f32, ps)
JI_ROUNDINGS(f64, pd)

#endif
