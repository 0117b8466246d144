/* Evaluates an EXPRESSION: libtcc compiles its text alone, as a function of one element. */
#include "reference/expression.h"

#include "backend_cpu/toolchain.h"
#include "codegen/formula.h"

typedef void element_function(ji_element *out, const ji_element *in);

static const char *member_for(ji_dtype dtype) {
    return ji_dtype_is_float(dtype) ? "real" : "integer";
}

static const char *source_of(ji_arena *arena, const ji_formula *formula) {
    ji_text text = {.arena = arena};
    ji_print(&text, "typedef long long int64_t;\n"
                    "typedef unsigned long long uint64_t;\n"
                    "typedef union { double real; int64_t integer; } ji_element;\n");
    ji_print_formula_library(&text, 1, &formula);
    ji_print(&text, "void %s(ji_element *ji_out, const ji_element *ji_in) {\n", formula->name);
    const char *operands[JI_SCALAR_OPERANDS];
    for (int32_t i = 0; i < formula->operand_count; i++)
        operands[i] = ji_format(arena, "ji_in[%d].%s", i, member_for(formula->operands[i]));
    ji_print_formula(&text, formula, operands, "    ",
                     ji_format(arena, "ji_out->%s =", member_for(formula->dtype)));
    ji_print(&text, "}\n");
    return text.data;
}

static ji_status load_binary(void *image, const void *binary, size_t bytes) {
    return ji_toolchain_tcc.load(binary, bytes, image);
}

void ji_evaluate_expression(ji_array *y) {
    ji_arena *arena = ji_array_arena(y);
    const ji_node *node = &y->node;
    ji_formula formula = {.name = "ji_evaluate", .label = "expression", .text = node->name};
    formula.dtype = ji_dtype_is_half(node->dtype) ? JI_F32 : node->dtype;
    formula.operand_count = node->input_count;
    const ji_array *operands[JI_SCALAR_OPERANDS] = {NULL};
    for (int32_t i = 0; i < node->input_count; i++) {
        formula.operands[i] = ji_expression_operand_dtype(node, i);
        operands[i] = ji_array_input_as(y, i, formula.operands[i]);
    }
    if (y->fault != JI_OK) /* the operands mean nothing, and the text might trap on them */
        return;

    void *image = NULL;
    const char *source = source_of(arena, &formula);
    if (ji_toolchain_tcc.compile(NULL, JI_ISA_BASELINE, source, load_binary, &image) != JI_OK) {
        ji_blame_formulas(1, &(const ji_formula *){&formula});
        ji_rethrow(arena);
    }
    element_function *evaluate = ji_toolchain_tcc.find(image, formula.name);
    for (ji_place place = {0}; evaluate && place.flat < y->count; ji_array_step(y, &place)) {
        ji_element in[JI_SCALAR_OPERANDS];
        for (int32_t i = 0; i < formula.operand_count; i++)
            in[i] = *ji_array_at(operands[i], node->rank, place.at);
        evaluate(&y->data[place.flat], in);
    }
    ji_toolchain_tcc.unload(image);
    JI_ASSERT(arena, evaluate != NULL);
}
