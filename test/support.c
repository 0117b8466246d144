/* Makes and compares tensors for tests. */
#include "support.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "reference/reference.h"
#include "tensor/tensor.h"

enum {
    FILLER = 0xff,
    SENTINEL = 0xa5,
    SENTINEL_BYTES = 256
};

/* ---- Seeded numbers */

uint64_t test_bits(test_random *random) {
    random->state = random->state * 6364136223846793005U + 1442695040888963407U;
    uint64_t bits = (random->state ^ (random->state >> 32)) * 0xd6e8feb86659fd93U;
    return bits ^ (bits >> 32);
}

int64_t test_between(test_random *random, int64_t low, int64_t high) {
    return low + (int64_t)(test_bits(random) % (uint64_t)(high - low + 1));
}

static double fraction(test_random *random) {
    return (double)(test_bits(random) >> 11) * 0x1p-53;
}

bool test_chance(test_random *random, double probability) {
    return probability > 0 && fraction(random) < probability;
}

#define PICK(random, array) ((array)[test_between(random, 0, JI_COUNT(array) - 1)])

/* ---- Elements */

static void *address_of(const ji_tensor *tensor, int64_t position) {
    int64_t offset = 0;
    for (int32_t axis = tensor->rank - 1; axis > 0; axis--) {
        offset += position % tensor->shape[axis] * tensor->strides[axis];
        position /= tensor->shape[axis];
    }
    offset += tensor->rank > 0 ? position * tensor->strides[0] : 0;
    return (char *)tensor->data + offset * ji_dtype_bytes(tensor->dtype);
}

/* Visits a tensor's elements in row-major order, without address_of's divisions. */
typedef struct cursor {
    const ji_tensor *tensor;
    int64_t width;
    char *address;
    int64_t at[JI_MAX_RANK];
} cursor;

static cursor first_element(const ji_tensor *tensor) {
    return (cursor){tensor, ji_dtype_bytes(tensor->dtype), tensor->data, {0}};
}

static inline void advance(cursor *c) {
    for (int32_t axis = c->tensor->rank - 1; axis >= 0; axis--) {
        int64_t step = c->tensor->strides[axis] * c->width;
        if (++c->at[axis] < c->tensor->shape[axis]) {
            c->address += step;
            return;
        }
        c->address -= (c->at[axis] - 1) * step;
        c->at[axis] = 0;
    }
}

double test_get(const ji_tensor *tensor, int64_t position) {
    CHECK(position >= 0 && position < ji_tensor_count(tensor));
    ji_element element = ji_element_load(address_of(tensor, position), tensor->dtype);
    return ji_element_cast(element, tensor->dtype, JI_F64).real;
}

void test_set(ji_tensor *tensor, int64_t position, double value) {
    CHECK(position >= 0 && position < ji_tensor_count(tensor));
    ji_element element = ji_element_cast((ji_element){.real = value}, JI_F64, tensor->dtype);
    ji_element_store(address_of(tensor, position), tensor->dtype, element);
}

double test_epsilon(ji_dtype dtype) {
    static const double epsilons[JI_F64 + 1] = {
        [JI_F16] = 0x1p-10, [JI_BF16] = 0x1p-7, [JI_F32] = FLT_EPSILON, [JI_F64] = DBL_EPSILON};
    return epsilons[dtype];
}

static double smallest_normal(ji_dtype dtype) {
    return dtype == JI_F64 ? DBL_MIN : dtype == JI_F16 ? 0x1p-14 : FLT_MIN;
}

static double awkward_real(test_random *random, ji_dtype dtype) {
    double epsilon = test_epsilon(dtype);
    double tiny = smallest_normal(dtype);
    double largest = (2 - epsilon) * (2 / tiny);
    const double sizes[] = {largest,      tiny, tiny * epsilon,
                            tiny * 0.375, 1,    1 + epsilon,
                            1 - epsilon,  0.5,  1.5,
                            2.5,          2,    3,
                            1 / epsilon,  1e-3, 1e-10,
                            12,           88.5, 104,
                            1000,         60000};
    return PICK(random, sizes) * (test_chance(random, 0.5) ? -1 : 1);
}

static double random_real(test_random *random, ji_dtype dtype, const test_values *values) {
    static const double non_finite[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0};
    if (test_chance(random, values->non_finite))
        return PICK(random, non_finite);
    if (test_chance(random, values->extreme))
        return awkward_real(random, dtype);
    double value = values->low + (values->high - values->low) * fraction(random);
    return values->grid != 0 ? nearbyint(value / values->grid) * values->grid : value;
}

static int64_t random_integer(test_random *random, ji_dtype dtype, const test_values *values) {
    int bits = 8 * (int)ji_dtype_bytes(dtype);
    if (dtype == JI_BOOL)
        return test_between(random, 0, 1);
    if (test_chance(random, values->extreme)) {
        uint64_t top = (uint64_t)1 << (bits - 1);
        const uint64_t patterns[] = {top, top - 1, top + 1, UINT64_MAX, 0, 1, test_bits(random)};
        return (int64_t)PICK(random, patterns);
    }
    double count = ldexp(1, JI_MIN(bits, 62));
    double least = ji_dtype_is_unsigned(dtype) ? 0 : -count / 2;
    double low = fmax(ceil(values->low), least);
    double high = fmin(floor(values->high), least + count - 1);
    return test_between(random, (int64_t)low, (int64_t)fmax(low, high));
}

static ji_element random_element(test_random *random, ji_dtype dtype, const test_values *values) {
    if (ji_dtype_is_float(dtype))
        return (ji_element){.real = random_real(random, dtype, values)};
    ji_element value = {.integer = random_integer(random, dtype, values)};
    value = ji_element_fit(value, dtype);
    value.integer += values->no_zero && value.integer == 0;
    return value;
}

/* ---- Tensors */

typedef struct allocation {
    unsigned char *memory;
    size_t bytes;
    size_t guard; /* sentinel bytes at each end */
} allocation;

static void release_allocation(void *owner) {
    allocation *block = owner;
    for (size_t i = 0; i < block->guard; i++) {
        if (block->memory[block->guard - 1 - i] != SENTINEL)
            FAIL("byte %zu before a tensor was overwritten", i + 1);
        if (block->memory[block->bytes - block->guard + i] != SENTINEL)
            FAIL("byte %zu after a tensor was overwritten", i + 1);
    }
    free(block->memory);
    free(block);
}

/* Without a guard the memory ends with the last element, so a sanitizer sees any overrun. */
static ji_tensor *allocate(ji_dtype dtype, int32_t rank, const int64_t *shape,
                           const int64_t *strides, size_t skipped_bytes, size_t guard) {
    int64_t below = 0;
    int64_t above = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        int64_t reach = JI_MAX(shape[axis] - 1, 0) * strides[axis];
        below -= JI_MIN(reach, 0);
        above += JI_MAX(reach, 0);
    }
    for (int32_t axis = 0; axis < rank; axis++)
        above = shape[axis] == 0 ? 0 : above;
    size_t start = guard + skipped_bytes + (size_t)(below * ji_dtype_bytes(dtype));
    size_t end = start + (size_t)(above * ji_dtype_bytes(dtype));
    allocation *block = malloc(sizeof *block);
    void *memory = NULL;
    CHECK(block && posix_memalign(&memory, JI_ALIGNMENT, JI_MAX(end + guard, 1)) == 0);
    *block = (allocation){memory, end + guard, guard};
    memset(memory, SENTINEL, block->bytes);
    memset(block->memory + guard, FILLER, end - guard);
    ji_tensor *tensor = ji_tensor_create(&(ji_tensor_spec){.struct_size = sizeof(ji_tensor_spec),
                                                           .data = block->memory + start,
                                                           .dtype = dtype,
                                                           .rank = rank,
                                                           .shape = shape,
                                                           .strides = strides,
                                                           .release = release_allocation,
                                                           .owner = block});
    if (!tensor)
        FAIL("%s", ji_last_error());
    return tensor;
}

static void choose_strides(test_random *random, int32_t rank, const int64_t *shape,
                           test_layout layout, int64_t *strides) {
    if (rank == 0)
        return;
    int32_t order[JI_MAX_RANK]; /* from the innermost axis out */
    for (int32_t i = 0; i < rank; i++)
        order[i] = rank - 1 - i;
    for (int32_t i = rank - 1; layout == TEST_TRANSPOSED && i > 0; i--) {
        int64_t other = test_between(random, 0, i - 1); /* so that no axis stays in place */
        int32_t axis = order[i];
        order[i] = order[other];
        order[other] = axis;
    }
    int64_t odd_axis = layout >= TEST_REVERSED ? test_between(random, 0, rank - 1) : -1;
    int64_t stride = layout == TEST_STEPPED ? 2 : 1;
    for (int32_t i = 0; i < rank; i++) {
        int32_t axis = order[i];
        bool repeated = layout == TEST_BROADCAST && axis == odd_axis;
        bool reversed = layout == TEST_REVERSED && (axis == odd_axis || test_chance(random, 0.3));
        strides[axis] = repeated ? 0 : reversed ? -stride : stride;
        if (!repeated)
            stride = stride * JI_MAX(shape[axis], 1) + (layout == TEST_PADDED ? 3 : 0);
    }
}

ji_tensor *test_tensor_with(test_random *random, ji_dtype dtype, int32_t rank, const int64_t *shape,
                            test_layout layout, test_values values) {
    int64_t strides[JI_MAX_RANK];
    choose_strides(random, rank, shape, layout, strides);
    size_t skipped_bytes = layout == TEST_PADDED ? (size_t)ji_dtype_bytes(dtype) : 0;
    ji_tensor *tensor = allocate(dtype, rank, shape, strides, skipped_bytes, 0);
    cursor c = first_element(tensor);
    for (int64_t left = ji_tensor_count(tensor); left > 0; left--, advance(&c))
        ji_element_store(c.address, dtype, random_element(random, dtype, &values));
    return tensor;
}

ji_tensor *test_tensor(uint64_t seed, ji_dtype dtype, int32_t rank, const int64_t *shape) {
    double limit = ji_dtype_is_float(dtype) ? 1 : 9;
    return test_tensor_with(&(test_random){seed}, dtype, rank, shape, TEST_CONTIGUOUS,
                            (test_values){.low = -limit, .high = limit});
}

ji_tensor *test_tensor_of(ji_dtype dtype, int32_t rank, const int64_t *shape, int32_t count,
                          const double *values) {
    ji_tensor *tensor = test_tensor(0, dtype, rank, shape);
    CHECK_EQUAL(count, ji_tensor_count(tensor));
    for (int32_t i = 0; i < count; i++)
        test_set(tensor, i, values[i]);
    return tensor;
}

ji_tensor *test_tensor_copy(const ji_tensor *tensor) {
    ji_tensor *copy = allocate(tensor->dtype, tensor->rank, tensor->shape, tensor->strides,
                               (uintptr_t)tensor->data % JI_ALIGNMENT, 0);
    cursor c = first_element(tensor);
    int64_t count = ji_tensor_count(tensor);
    if (count > 0 && ji_tensor_is_contiguous(tensor))
        memcpy(copy->data, tensor->data, (size_t)(count * c.width));
    else
        for (; count > 0; count--, advance(&c))
            memcpy((char *)copy->data + (c.address - (char *)tensor->data), c.address,
                   (size_t)c.width);
    return copy;
}

void test_free_tensors(int32_t count, ji_tensor **tensors) {
    for (int32_t i = 0; i < count; i++) {
        ji_tensor_free(tensors[i]);
        tensors[i] = NULL;
    }
}

ji_tensor *test_guarded_tensor(ji_dtype dtype, int32_t rank, const int64_t *shape) {
    int64_t strides[JI_MAX_RANK];
    choose_strides(&(test_random){0}, rank, shape, TEST_CONTIGUOUS, strides);
    return allocate(dtype, rank, shape, strides, 0, SENTINEL_BYTES);
}

/* ---- Comparing */

static double allowance(ji_dtype dtype, double expected, const test_tolerance *tolerance) {
    double units = ji_dtype_is_half(dtype) ? fmin(tolerance->units, 2) : tolerance->units;
    double size = fmax(fabs(expected) + tolerance->magnitude, smallest_normal(dtype));
    return units * test_epsilon(dtype) * size + tolerance->absolute;
}

static bool reals_agree(ji_dtype dtype, double actual, double expected,
                        const test_tolerance *tolerance) {
    if (isnan(actual) || isnan(expected))
        return isnan(actual) && isnan(expected);
    if (actual == 0 && expected == 0 && !signbit(actual) != !signbit(expected))
        return tolerance->either_zero || tolerance->magnitude > 0 || tolerance->absolute > 0;
    if (actual == expected || isinf(actual) || isinf(expected))
        return actual == expected;
    return fabs(actual - expected) <= allowance(dtype, expected, tolerance);
}

static char difference[512];

static const char *element_difference(const void *actual, const void *expected, ji_dtype dtype,
                                      int64_t i, const test_tolerance *tolerance) {
    ji_element got = ji_element_load(actual, dtype);
    ji_element due = ji_element_load(expected, dtype);
    if (dtype == JI_BOOL) /* no byte but 1 is true */
        got.integer = *(const uint8_t *)actual;
    if (!ji_dtype_is_float(dtype) && got.integer != due.integer)
        snprintf(difference, sizeof difference, "%s element %lld is %lld, not %lld",
                 ji_dtype_name(dtype), (long long)i, (long long)got.integer,
                 (long long)due.integer);
    else if (ji_dtype_is_float(dtype) && !reals_agree(dtype, got.real, due.real, tolerance))
        snprintf(difference, sizeof difference, "%s element %lld is %.17g, not %.17g within %.3g",
                 ji_dtype_name(dtype), (long long)i, got.real, due.real,
                 allowance(dtype, due.real, tolerance));
    else
        return NULL;
    return difference;
}

/* Of two tensors of one type that are not empty, with any bytes between the elements. */
static bool have_same_bytes(const ji_tensor *a, const ji_tensor *b) {
    int64_t lowest = 0;
    int64_t span = 1;
    for (int32_t axis = 0; axis < a->rank; axis++) {
        int64_t reach = (a->shape[axis] - 1) * a->strides[axis];
        if (reach != (b->shape[axis] - 1) * b->strides[axis])
            return false;
        lowest += JI_MIN(reach, 0);
        span += llabs(reach);
    }
    int64_t width = ji_dtype_bytes(a->dtype);
    return span <= 4 * ji_tensor_count(a) && /* or else the gaps would cost more than they save */
           memcmp((char *)a->data + lowest * width, (char *)b->data + lowest * width,
                  (size_t)(span * width)) == 0;
}

const char *test_difference(const ji_tensor *actual, const ji_tensor *expected,
                            test_tolerance tolerance) {
    if (!actual)
        return "it is NULL";
    if (actual->dtype != expected->dtype || actual->rank != expected->rank) {
        snprintf(difference, sizeof difference, "it is %s of rank %d, not %s of rank %d",
                 ji_dtype_name(actual->dtype), actual->rank, ji_dtype_name(expected->dtype),
                 expected->rank);
        return difference;
    }
    for (int32_t axis = 0; axis < expected->rank; axis++) {
        if (actual->shape[axis] != expected->shape[axis]) {
            snprintf(difference, sizeof difference, "axis %d has size %lld, not %lld", axis,
                     (long long)actual->shape[axis], (long long)expected->shape[axis]);
            return difference;
        }
    }
    int64_t count = ji_tensor_count(expected);
    if (count == 0 || have_same_bytes(actual, expected))
        return NULL;
    cursor got = first_element(actual);
    cursor due = first_element(expected);
    for (int64_t i = 0; i < count; i++, advance(&got), advance(&due))
        if (element_difference(got.address, due.address, expected->dtype, i, &tolerance))
            return difference;
    return NULL;
}
