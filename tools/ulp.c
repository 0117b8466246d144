/* Prints the worst error of each f32 math routine over every Nth float, as a Markdown table.
 * Usage: ulp N [FUNCTION]. Fails if one is above its bound. */
#include "../test/tile_accuracy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    unsigned long stride = count > 1 ? strtoul(arguments[1], NULL, 10) : 0;
    ji_isa best;
    if (stride < 1 || stride > UINT32_MAX || ji_isa_choose(JI_ISA_AUTO, &best) != JI_OK) {
        (void)fputs("usage: ulp STRIDE [FUNCTION]\n", stderr);
        return 2;
    }
    printf("| Function | Bound |");
    for (ji_isa isa = JI_ISA_BASELINE; isa <= best; isa++)
        printf(" %s | worst at |", ji_isa_name(isa));
    printf("\n|---|---|");
    for (ji_isa isa = JI_ISA_BASELINE; isa <= best; isa++)
        printf("---|---|");
    printf("\n");

    bool within = true;
    for (int32_t i = 0; i < math_function_count; i++) {
        const math_function *function = &math_functions[i];
        if (count > 2 && strcmp(arguments[2], function->name) != 0)
            continue;
        math_error worst[JI_ISA_AVX512 + 1] = {0};
        math_sweep(function, JI_ISA_BASELINE, best, 0, (uint32_t)stride, worst);
        printf("| %s | %g |", function->name, function->bound);
        for (ji_isa isa = JI_ISA_BASELINE; isa <= best; isa++) {
            printf(" %.2f | %.9g", worst[isa].units, worst[isa].a);
            if (function->binary)
                printf(", %.9g", worst[isa].b);
            printf(" |");
            within = within && worst[isa].units <= function->bound;
        }
        printf("\n");
        (void)fflush(stdout);
    }
    return within ? 0 : 1;
}
