/* Makes terms from values, tensors and known numbers, and gives each a value when it needs one. */
#include <math.h>
#include <string.h>

#include "onnx/importer.h"

void ji_onnx_check_graph(ji_onnx_call *c) {
    if (ji_graph_status(c->g) != JI_OK)
        ji_rethrow(c->arena);
}

/* ---- Shapes */

ji_onnx_shape ji_onnx_shape_of(ji_onnx_call *c, ji_value x) {
    ji_onnx_check_graph(c);
    JI_ASSERT(c->arena, ji_value_rank(x) >= 0);
    ji_onnx_shape shape = {.rank = ji_value_rank(x)};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = ji_size_of(c->g, x, axis);
    return shape;
}

void ji_onnx_add_axis(ji_onnx_call *c, ji_onnx_shape *shape, ji_size size) {
    if (shape->rank == JI_MAX_RANK)
        JI_ONNX_LACK(c, "it needs more than %d axes, which is the limit", JI_MAX_RANK);
    shape->sizes[shape->rank++] = size;
}

void ji_onnx_add_axes(ji_onnx_call *c, ji_onnx_shape *shape, int32_t count, const ji_size *sizes) {
    for (int32_t i = 0; i < count; i++)
        ji_onnx_add_axis(c, shape, sizes[i]);
}

bool ji_onnx_same_shape(const ji_onnx_shape *a, const ji_onnx_shape *b) {
    return a->rank == b->rank && !memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof(ji_size));
}

ji_size ji_onnx_product(ji_onnx_call *c, int32_t count, const ji_size *sizes) {
    ji_size product = 1;
    for (int32_t i = 0; i < count; i++)
        product = ji_size_mul(c->g, product, sizes[i]);
    return product;
}

int32_t ji_onnx_small_count(const ji_onnx_shape *shape) {
    int64_t count = 1;
    int64_t bound = 1; /* on the strides, even where an axis is empty */
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        ji_size size = shape->sizes[axis];
        if (size < 0 || size > JI_ONNX_SMALL || (bound *= JI_MAX(size, 1)) > JI_ONNX_SMALL)
            return -1;
        count *= size;
    }
    return (int32_t)count;
}

/* ---- Numbers */

ji_onnx_number ji_onnx_number_of(ji_size size) {
    return (ji_onnx_number){.is_symbolic = !ji_size_is_static(size), .integer = size};
}

ji_size ji_onnx_size_of(ji_onnx_number number) {
    if (number.is_symbolic)
        return number.integer;
    return JI_MIN(JI_MAX(number.integer, -JI_ONNX_FAR), JI_ONNX_FAR);
}

static double real_of_half(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static ji_onnx_number read_element(const ji_tensor *tensor, int32_t index) {
    ji_dtype dtype = ji_tensor_dtype(tensor);
    int64_t width = ji_dtype_bytes(dtype);
    union {
        uint64_t bits;
        float single;
        double real;
    } element = {0};
    memcpy(&element, (const char *)ji_tensor_data(tensor) + index * width, (size_t)width);
    if (dtype == JI_F16)
        return (ji_onnx_number){.real = real_of_half((uint16_t)element.bits)};
    if (dtype == JI_BF16)
        element.bits <<= 16;
    if (ji_onnx_is_float(dtype))
        return (ji_onnx_number){.real = dtype == JI_F64 ? element.real : element.single};
    ji_onnx_number number = {.integer = (int64_t)element.bits};
    ji_onnx_convert(&number, JI_I64, dtype); /* extends the sign */
    return number;
}

bool ji_onnx_is_static(const ji_onnx_term *term) {
    for (int32_t i = 0; term->numbers && i < ji_onnx_small_count(&term->shape); i++)
        if (term->numbers[i].is_symbolic)
            return false;
    return term->numbers != NULL;
}

bool ji_onnx_as_real(const ji_onnx_term *term, double *real) {
    if (!ji_onnx_is_static(term) || ji_onnx_small_count(&term->shape) != 1)
        return false;
    ji_onnx_number number = term->numbers[0];
    bool converts = ji_onnx_convert(&number, term->dtype, JI_F64);
    *real = number.real;
    return converts;
}

/* ---- Making terms */

ji_onnx_term *ji_onnx_known(ji_onnx_call *c, ji_dtype dtype, ji_onnx_shape shape,
                            const ji_onnx_number *numbers) {
    ji_onnx_check_graph(c);
    if (numbers) /* each may be a new size expression, which takes as much memory as a node */
        ji_onnx_count_steps(c, ji_onnx_small_count(&shape) / 4);
    ji_onnx_term *term = JI_NEW(c->arena, ji_onnx_term, 1);
    *term = (ji_onnx_term){.dtype = dtype, .shape = shape, .numbers = numbers};
    return term;
}

ji_onnx_term *ji_onnx_known_scalar(ji_onnx_call *c, ji_dtype dtype, ji_size size) {
    ji_onnx_number *number = JI_NEW(c->arena, ji_onnx_number, 1);
    *number = ji_onnx_number_of(size);
    return ji_onnx_known(c, dtype, (ji_onnx_shape){0}, number);
}

ji_onnx_term *ji_onnx_wrap(ji_onnx_call *c, ji_value x) {
    ji_onnx_term *term = ji_onnx_known(c, ji_value_dtype(x), ji_onnx_shape_of(c, x), NULL);
    term->value = x;
    if (ji_onnx_small_count(&term->shape) == 0)
        term->numbers = JI_NEW(c->arena, ji_onnx_number, 0);
    return term;
}

ji_onnx_term *ji_onnx_stored(ji_onnx_call *c, const char *name, ji_tensor *tensor) {
    ji_onnx_shape shape = {0};
    ji_onnx_add_axes(c, &shape, ji_tensor_rank(tensor), ji_tensor_shape(tensor));
    int32_t count = ji_onnx_small_count(&shape);
    ji_onnx_number *numbers = count < 0 ? NULL : JI_NEW(c->arena, ji_onnx_number, count);
    for (int32_t i = 0; i < count; i++)
        numbers[i] = read_element(tensor, i);
    ji_onnx_term *term = ji_onnx_known(c, ji_tensor_dtype(tensor), shape, numbers);
    term->tensor = tensor;
    term->name = name;
    return term;
}

/* ---- Giving them values */

const char *ji_onnx_unique_name(ji_onnx_call *c, ji_map *taken, const char *name) {
    ji_map_value *uses = ji_map_at(c->arena, taken, name, strlen(name));
    const char *unique = name;
    while (ji_map_at(c->arena, taken, unique, strlen(unique))->integer++ > 0)
        unique = ji_format(c->arena, "%s_%lld", name, (long long)uses->integer++);
    return unique;
}

/* A tensor in a function or a loop is met many times, and names recur in different scopes. */
static ji_value weight_of(ji_onnx_call *c, const ji_onnx_term *term) {
    ji_onnx_attempt *attempt = &c->importer->attempt;
    ji_map_value *known = ji_map_at(c->arena, &attempt->weights, &term->tensor, sizeof(void *));
    if (!known->pointer) {
        const char *name = ji_onnx_unique_name(c, &attempt->weight_names, term->name);
        known->pointer = (void *)ji_weight(c->g, name, term->tensor);
    }
    return known->pointer;
}

static ji_value fill(ji_onnx_call *c, ji_dtype dtype, ji_onnx_shape shape, ji_onnx_number number) {
    ji_value literal = ji_onnx_is_float(dtype) ? ji_real(c->g, number.real)
                       : number.is_symbolic    ? ji_from_size(c->g, number.integer)
                                               : ji_int(c->g, number.integer);
    return ji_full(c->g, shape.rank, shape.sizes, literal, dtype);
}

static bool is_uniform(const ji_onnx_number *numbers, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        ji_onnx_number a = numbers[0];
        ji_onnx_number b = numbers[i];
        if (a.is_symbolic != b.is_symbolic || a.integer != b.integer || a.real != b.real ||
            signbit(a.real) != signbit(b.real))
            return false;
    }
    return true;
}

/* The static elements are a constant, and each symbolic one is then put in its place. */
static ji_value spell_out(ji_onnx_call *c, const ji_onnx_term *term, int32_t count) {
    ji_graph *g = c->g;
    const ji_onnx_shape *shape = &term->shape;
    ji_dtype wide = ji_onnx_is_float(term->dtype) ? JI_F64 : JI_I64;
    ji_tensor *tensor = ji_onnx_new_tensor(&c->importer->store, wide, shape->rank, shape->sizes);
    for (int32_t i = 0; i < count; i++) {
        const ji_onnx_number *number = &term->numbers[i];
        if (wide == JI_F64)
            ((double *)ji_tensor_data(tensor))[i] = number->real;
        else
            ((int64_t *)ji_tensor_data(tensor))[i] = number->is_symbolic ? 0 : number->integer;
    }
    ji_value x = ji_constant(g, tensor);
    for (int32_t i = 0; i < count; i++) {
        if (!term->numbers[i].is_symbolic)
            continue;
        ji_value places = ji_reshape(g, ji_onnx_count_up(c, count, 0), shape->rank, shape->sizes);
        x = ji_where(g, ji_eq(g, places, ji_int(g, i)), ji_from_size(g, term->numbers[i].integer),
                     x);
    }
    return ji_onnx_to(c, x, term->dtype);
}

ji_value ji_onnx_value(ji_onnx_call *c, ji_onnx_term *term) {
    if (term->sequence)
        JI_ONNX_REFUSE(c, "it takes a tensor, and is given a sequence");
    if (term->value)
        return term->value;
    int32_t count = ji_onnx_small_count(&term->shape);
    if (!term->numbers)
        term->value = weight_of(c, term);
    else if (is_uniform(term->numbers, count))
        term->value =
            fill(c, term->dtype, term->shape, count ? term->numbers[0] : (ji_onnx_number){0});
    else
        term->value = term->tensor ? ji_constant(c->g, term->tensor) : spell_out(c, term, count);
    ji_onnx_check_graph(c);
    return term->value;
}
