/* Casts between dtypes, on vectors. lanes.h has those that are one instruction on x86. */
#ifndef JI_TILE_CAST_H
#define JI_TILE_CAST_H

#include "lanes.h"

#define JI_CAST(from, to, A, R, formula)                                                           \
    JI_INLINE ji_v##R ji_cast_##from##_##to(ji_v##A a) {                                           \
        return (ji_v##R)(formula);                                                                 \
    }

/* A mask of lanes of `size` bytes as bools, and the reverse. */
JI_INLINE ji_vu8 ji_bools_of(ji_bits mask, int size) {
    return (ji_vu8)ji_narrow(mask, size, 1) & 1;
}

JI_INLINE ji_bits ji_mask_of(ji_vu8 bools, int size) {
    ji_bits wide = ji_widen((ji_bits)bools, 1, size);
    if (size == 8)
        return (ji_bits)(-(ji_vu64)wide);
    if (size == 4)
        return (ji_bits)((ji_vi32)wide > 0);
    return size == 2 ? (ji_bits)(-(ji_vu16)wide) : (ji_bits)(-bools);
}

#define JI_BOOL_CASTS(T)                                                                           \
    JI_CAST(T, bool, T, u8, ji_bools_of((ji_bits)(a != 0), sizeof(ji_##T)))                        \
    JI_CAST(bool, T, u8, T, ji_mask_of(a, sizeof(ji_##T)) & (ji_bits)ji_splat_##T(1))

JI_BOOL_CASTS(i32)
JI_BOOL_CASTS(i64)
JI_BOOL_CASTS(f32)
JI_BOOL_CASTS(f64)

/* Flipping the sign bit and subtracting it spreads it over the zeros above. */
JI_CAST(u8, i32, u8, i32, ji_widen((ji_bits)a, 1, 4))
JI_CAST(u16, i32, u16, i32, ji_widen((ji_bits)a, 2, 4))
JI_CAST(u32, i64, u32, i64, ji_widen((ji_bits)a, 4, 8))
JI_CAST(i8, i32, u8, i32, (ji_cast_u8_i32(a) ^ 0x80) - 0x80)
JI_CAST(i16, i32, u16, i32, (ji_cast_u16_i32(a) ^ 0x8000) - 0x8000)
JI_CAST(i32, i64, i32, i64, (ji_cast_u32_i64((ji_vu32)a) ^ 0x80000000LL) - 0x80000000LL)
JI_CAST(i32, u8, i32, u8, ji_narrow((ji_bits)a, 4, 1))
JI_CAST(i32, u16, i32, u16, ji_narrow((ji_bits)a, 4, 2))
JI_CAST(i64, i32, i64, i32, ji_narrow((ji_bits)a, 8, 4))
JI_CAST(i64, u64, i64, u64, a)

JI_CAST(i32, f32, i32, f32, __builtin_convertvector(a, ji_vf32))
JI_CAST(i64, f64, i64, f64, __builtin_convertvector(a, ji_vf64))
JI_CAST(u64, f64, u64, f64, __builtin_convertvector(a, ji_vf64))

/* Going through f64 would round twice. */
#define JI_WIDE_TO_F32(T)                                                                          \
    JI_INLINE ji_vf32 ji_cast_##T##_f32(ji_v##T a) {                                               \
        typedef float half __attribute__((vector_size(JI_VECTOR_BYTES / 2)));                      \
        half low = __builtin_convertvector(a, half);                                               \
        return (ji_vf32)ji_load_low(&low, sizeof low);                                             \
    }

JI_WIDE_TO_F32(i64)
JI_WIDE_TO_F32(u64)

/* As on x86, what does not fit becomes INT64_MIN. */
JI_INLINE ji_vi64 ji_cast_f64_i64(ji_vf64 a) {
    a = ji_select_f64((a > -0x1p63) & (a < 0x1p63), a, ji_splat_f64(-0x1p63));
    return __builtin_convertvector(a, ji_vi64);
}

JI_INLINE ji_vu64 ji_cast_f64_u64(ji_vf64 a) {
    ji_vi64 high = a >= 0x1p63;
    return (ji_vu64)(ji_cast_f64_i64(ji_select_f64(high, a - 0x1p63, a)) ^ (high & INT64_MIN));
}

JI_CAST(f32, i64, f32, i64, ji_cast_f64_i64(ji_cast_f32_f64(a)))
JI_CAST(f32, u64, f32, u64, ji_cast_f64_u64(ji_cast_f32_f64(a)))

JI_CAST(bf16, f32, u16, f32, (ji_vu32)ji_cast_u16_i32(a) << 16)

JI_INLINE ji_vu16 ji_cast_f32_bf16(ji_vf32 a) {
    ji_vu32 bits = (ji_vu32)a;
    ji_vi32 is_nan = (ji_vi32)(bits & 0x7fffffff) > 0x7f800000;
    ji_vu32 rounded = ji_select_u32(is_nan, bits | 0x400000, bits + 0x7fff + (bits >> 16 & 1));
    return ji_cast_i32_u16((ji_vi32)(rounded >> 16));
}

#endif
