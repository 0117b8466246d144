/* The accuracy of the GPU's f32 math. With TEST_SHOW in the environment, prints what it finds. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"
#include "support_device.h"
#include "tile_accuracy.h"

enum {
    STRIDE = 1021, /* between the bit patterns that are tried */
    COUNT = UINT32_MAX / STRIDE
};

/* Where CUDA's library serves and promises less than the CPU's routines do. */
static const struct {
    const char *name;
    double bound;
} looser[] = {{"rsqrt", 2.5}, {"log10", 2.5}, {"tan", 4.5},   {"acosh", 4.5},
              {"erfc", 4.5},  {"pow", 4.5},   {"atan2", 3.5}, {"hypot", 3.5}};

static double bound_of(const math_function *function) {
    for (int32_t i = 0; i < JI_COUNT(looser); i++) {
        if (strcmp(looser[i].name, function->name) == 0)
            return looser[i].bound;
    }
    return function->bound;
}

static ji_tensor *apply(const math_function *function, ji_tensor *const *operands) {
    char text[256];
    snprintf(text, sizeof text,
             "jitind graph 1\nmain {\n%%0 = input \"a\" [f32, false, 1, %d]\n"
             "%%1 = input \"b\" [f32, false, 1, %d]\n%%2 = %s(%s)\n%%3 = output(%%2) \"y\"\n}\n",
             COUNT, COUNT, function->name, function->unary ? "%0" : "%0, %1");
    ji_graph *g = ji_graph_from_text(text);
    CHECK(g);
    ji_program *program = test_compile(g);
    ji_tensor *result = NULL;
    CHECK_OK(test_run(program, 2, operands, 1, &result));
    ji_program_free(program);
    ji_graph_free(g);
    return result;
}

static void check_function(const void *row) {
    static const float specials[] = {0, -0.0F, INFINITY, -INFINITY};
    const math_function *function = row;
    test_need_gpu();
    ji_tensor *operands[] = {ji_tensor_new(JI_F32, JI_LIST(COUNT)),
                             ji_tensor_new(JI_F32, JI_LIST(COUNT))};
    CHECK(operands[0] && operands[1]);
    float *a = ji_tensor_data(operands[0]);
    float *b = ji_tensor_data(operands[1]);
    for (uint32_t i = 0; i < COUNT; i++)
        math_draw(function, i * STRIDE, &a[i], &b[i]);
    memcpy(a, specials, sizeof specials);
    ji_tensor *result = apply(function, operands);
    math_error worst = {0};
    math_judge(function, COUNT, a, b, ji_tensor_data(result), &worst);
    if (getenv("TEST_SHOW"))
        printf("| %s | %g | %.2f |\n", function->name, bound_of(function), worst.units);
    if (worst.units > bound_of(function))
        FAIL("%s(%.9g, %.9g) is off by %.2f units", function->name, worst.a, worst.b, worst.units);
    ji_tensor_free(result);
    test_free_tensors(JI_COUNT(operands), operands);
}

TEST_TABLE(cuda_math) {
    for (int32_t i = 0; i < math_function_count; i++) {
        char name[64];
        snprintf(name, sizeof name, "cuda_math/%s", math_functions[i].name);
        test_register(name, check_function, &math_functions[i]);
    }
}
