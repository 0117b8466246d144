/* The user's C as tile routines. They come last in the source, where a stray bracket in one cannot
 * spoil a kernel, and no line of a kernel loses its number. */
#include "backend_cpu/emit.h"
#include "codegen/formula.h"

static void print_header(ji_text *text, const ji_formula *formula) {
    ji_print(text, "JI_FORMULA void %s(ji_tile *ji_shape, %s *ji_out", formula->name,
             ji_c_type(formula->dtype));
    for (int32_t i = 0; i < formula->operand_count; i++)
        ji_print(text, ", const %s *ji_in%d", ji_c_type(formula->operands[i]), i);
    ji_print(text, ")");
}

/* An output is either an operand or apart from it, so a C compiler may use vectors. */
void ji_declare_formula_routines(ji_text *text, const ji_loops *l) {
    if (l->formulas.count == 0)
        return;
    ji_print(text, "\n#ifdef __TINYC__\n"
                   "#define JI_FORMULA static\n"
                   "#define JI_INDEPENDENT\n"
                   "#else\n"
                   "#define JI_FORMULA static inline __attribute__((always_inline))\n"
                   "#define JI_INDEPENDENT _Pragma(\"GCC ivdep\")\n"
                   "#endif\n");
    for (int32_t i = 0; i < l->formulas.count; i++) {
        print_header(text, l->formulas.items[i]);
        ji_print(text, "; /* %s */\n", l->formulas.items[i]->label);
    }
}

void ji_define_formula_routines(ji_text *text, const ji_loops *l) {
    if (l->formulas.count > 0)
        ji_print_formula_library(text, l->formulas.count, l->formulas.items);
    for (int32_t number = 0; number < l->formulas.count; number++) {
        const ji_formula *formula = l->formulas.items[number];
        const char *operands[JI_SCALAR_OPERANDS];
        for (int32_t i = 0; i < formula->operand_count; i++)
            operands[i] = ji_format(l->arena, "ji_in%d[ji_at]", i);
        ji_print(text, "\n");
        print_header(text, formula);
        ji_print(text, " {\n"
                       "    const int64_t ji_count = ji_shape->count;\n"
                       "    JI_INDEPENDENT for (int64_t ji_at = 0; ji_at < ji_count; ji_at++) {\n");
        ji_print_formula(text, formula, operands, "        ", "ji_out[ji_at] =");
        ji_print(text, "    }\n}\n");
    }
}
