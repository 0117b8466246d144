#include <err.h>
#include <jitind.h>
#include <stdio.h>

int main(void) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, "x", JI_F32, "n"); /* n is dynamic: one compile serves any length */
    ji_output(g, "norm", ji_sqrt(g, ji_sum(g, ji_mul(g, x, x), JI_LIST(0), false))); /* fused */
    ji_program *program = ji_compile(g);
    ji_tensor *input = ji_tensor_wrap((float[]){3, 4, 12}, JI_F32, JI_LIST(3), NULL);
    ji_tensor *norm = NULL;
    if (!program || ji_run(program, 1, &input, 1, &norm) != JI_OK)
        errx(1, "%s", ji_last_error());
    printf("%g\n", *(float *)ji_tensor_data(norm)); /* 13 */
}
