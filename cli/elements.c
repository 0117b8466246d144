/* Reads, writes and prints the elements of tensors of any dtype. */
#include "tensors.h"

#include <inttypes.h>
#include <math.h>

bool cli_is_float(ji_dtype dtype) {
    return dtype >= JI_F16 && dtype <= JI_F64;
}

/* ---- 16-bit floats */

static int32_t fraction_bits(ji_dtype dtype) {
    return dtype == JI_F16 ? 10 : 7;
}

static double widen(ji_dtype dtype, uint16_t bits) {
    int32_t width = fraction_bits(dtype);
    int32_t top = 0x7FFF >> width;
    int32_t exponent = (bits & 0x7FFF) >> width;
    int32_t fraction = bits & ((1 << width) - 1);
    double size = exponent == top ? (fraction ? NAN : INFINITY)
                  : exponent      ? ldexp(fraction + (1 << width), exponent - top / 2 - width)
                                  : ldexp(fraction, 1 - top / 2 - width);
    return bits & 0x8000 ? -size : size;
}

/* A fraction that rounds up carries into the exponent, and from the top one to infinity. */
static uint16_t narrow(ji_dtype dtype, double value) {
    int32_t width = fraction_bits(dtype);
    int32_t top = 0x7FFF >> width;
    int32_t bits = top << width | (isnan(value) ? 1 << (width - 1) : 0);
    if (fabs(value) < ldexp(2, top / 2)) {
        int32_t exponent = fabs(value) < ldexp(1, 1 - top / 2) ? 1 : ilogb(value) + top / 2;
        double steps = nearbyint(ldexp(fabs(value), width + top / 2 - exponent));
        bits = ((exponent - 1) << width) + (int32_t)steps;
    }
    return (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
}

/* ---- Elements */

#define INTEGER_DTYPES(X)                                                                          \
    X(JI_BOOL, bool)                                                                               \
    X(JI_I8, int8_t)                                                                               \
    X(JI_I16, int16_t)                                                                             \
    X(JI_I32, int32_t)                                                                             \
    X(JI_I64, int64_t)                                                                             \
    X(JI_U8, uint8_t)                                                                              \
    X(JI_U16, uint16_t)                                                                            \
    X(JI_U32, uint32_t)                                                                            \
    X(JI_U64, uint64_t)

double cli_get(const ji_tensor *tensor, int64_t position) {
    const void *data = ji_tensor_data(tensor);
    switch (ji_tensor_dtype(tensor)) {
#define GET(dtype, type)                                                                           \
    case dtype:                                                                                    \
        return (double)((const type *)data)[position];
        INTEGER_DTYPES(GET)
        GET(JI_F32, float)
        GET(JI_F64, double)
#undef GET
    default:
        return widen(ji_tensor_dtype(tensor), ((const uint16_t *)data)[position]);
    }
}

void cli_set_real(ji_tensor *tensor, int64_t position, double value) {
    void *data = ji_tensor_data(tensor);
    if (ji_tensor_dtype(tensor) == JI_F64)
        ((double *)data)[position] = value;
    else if (ji_tensor_dtype(tensor) == JI_F32)
        ((float *)data)[position] = (float)value;
    else
        ((uint16_t *)data)[position] = narrow(ji_tensor_dtype(tensor), value);
}

bool cli_set_integer(ji_tensor *tensor, int64_t position, int64_t value) {
    void *data = ji_tensor_data(tensor);
    switch (ji_tensor_dtype(tensor)) {
#define SET(dtype, type)                                                                           \
    case dtype:                                                                                    \
        ((type *)data)[position] = (type)value;                                                    \
        break;
        INTEGER_DTYPES(SET)
#undef SET
    default:
        cli_set_real(tensor, position, (double)value);
        return true;
    }
    return cli_get(tensor, position) == (double)value;
}

cli_quantity cli_element_text(const ji_tensor *tensor, int64_t position) {
    const void *data = ji_tensor_data(tensor);
    ji_dtype dtype = ji_tensor_dtype(tensor);
    cli_quantity shown;
    if (dtype == JI_I64)
        snprintf(shown.text, sizeof shown.text, "%" PRId64, ((const int64_t *)data)[position]);
    else if (dtype == JI_U64)
        snprintf(shown.text, sizeof shown.text, "%" PRIu64, ((const uint64_t *)data)[position]);
    else
        snprintf(shown.text, sizeof shown.text, cli_is_float(dtype) ? "%.6g" : "%.0f",
                 cli_get(tensor, position));
    return shown;
}

/* ---- Whole tensors */

void cli_print_type(const ji_tensor *tensor) {
    printf("%s[", ji_dtype_name(ji_tensor_dtype(tensor)));
    for (int32_t axis = 0; axis < ji_tensor_rank(tensor); axis++)
        printf("%s%" PRId64, axis ? ", " : "", ji_tensor_shape(tensor)[axis]);
    putchar(']');
}

void cli_json_type(const char *name, const ji_tensor *tensor) {
    cli_json_text("name", name);
    cli_json_text("dtype", ji_dtype_name(ji_tensor_dtype(tensor)));
    cli_json_array("shape");
    for (int32_t axis = 0; axis < ji_tensor_rank(tensor); axis++)
        cli_json_integer(NULL, ji_tensor_shape(tensor)[axis]);
    cli_json_end();
}

ji_tensor **cli_new_tensors(int32_t count) {
    return cli_allocate((size_t)count, sizeof(ji_tensor *));
}

void cli_free_tensors(int32_t count, ji_tensor **tensors) {
    for (int32_t i = 0; i < count && tensors; i++)
        ji_tensor_free(tensors[i]);
    free(tensors);
}
