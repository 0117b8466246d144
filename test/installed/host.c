/* A user's program, in what C and C++ have in common, that checks the norm of two vectors.
 * With LOADER it runs the package that its argument names. Otherwise it builds the graph and
 * compiles it, and saves it there. */
#include <jitind_package.h>
#include <stdio.h>

#ifdef LOADER

static ji_program *make_program(const char *path) {
    return ji_program_load(path, NULL);
}

#else

static ji_program *make_program(const char *path) {
    const int64_t axis = 0;
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n");
    ji_output(g, "norm", ji_sqrt(g, ji_sum(g, ji_mul(g, x, x), 1, &axis, false)));
    ji_program *program = ji_graph_save(g, path) == JI_OK ? ji_compile(g) : NULL;
    ji_graph_free(g);
    return program;
}

#endif

static bool has_norm(ji_program *program, int64_t length, float expected) {
    float data[] = {3, 4, 12};
    ji_tensor *x = ji_tensor_wrap(data, JI_F32, 1, &length, NULL);
    ji_tensor *norm = NULL;
    bool right = ji_run(program, 1, &x, 1, &norm) == JI_OK &&
                 *(const float *)ji_tensor_data(norm) == expected;
    ji_tensor_free(x);
    ji_tensor_free(norm);
    return right;
}

int main(int count, char **arguments) {
    ji_program *program = count == 2 ? make_program(arguments[1]) : NULL;
    bool right = program && has_norm(program, 2, 5) && has_norm(program, 3, 13) &&
                 ji_counter_value(program, JI_COUNTER_KERNELS) == 1;
    if (!right)
        fprintf(stderr, "expected 5 and 13 from one kernel: %s\n", ji_last_error());
    ji_program_free(program);
    return right ? 0 : 1;
}
