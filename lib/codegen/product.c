/* Rewrites the kernels of products, for backends that take them apart. */
#include "codegen/product.h"

const ji_scalar *ji_product_of(const ji_kernel *k) {
    const ji_scalar *const *s = k->scalars.items;
    while ((*s)->kind != JI_SCALAR_REDUCE)
        s++;
    return *s;
}

ji_kernel *ji_with_product(ji_loops *l, const ji_kernel *k, ji_axis_list axes,
                           const ji_scalar *value) {
    ji_kernel *copy = ji_arena_copy(l->arena, k, 1, sizeof *k);
    copy->axes = (ji_axis_list){0};
    for (int32_t i = 0; i < axes.count; i++)
        JI_PUSH(l->arena, copy->axes, axes.items[i]);
    ji_kernel_sort_axes(copy);
    ji_substitution s;
    ji_substitution_start(&s, l);
    ji_substitute_scalar(&s, ji_product_of(k), value);
    ji_substitute_kernel(&s, copy);
    return copy;
}

ji_kernel *ji_with_sum(ji_loops *l, const ji_kernel *k, ji_axis_list axes, const ji_scalar *term) {
    ji_scalar sum = {JI_SCALAR_REDUCE, JI_OP_SUM, JI_F32, .operand_count = 1, .operands = {term}};
    ji_kernel *copy = ji_with_product(l, k, axes, ji_scalar_intern(l, sum));
    copy->form = JI_FORM_REDUCE;
    for (int32_t i = 0; i < copy->axes.count; i++) {
        if (!ji_is_inner(copy->axes.items[i].role))
            copy->axes.items[i].role = JI_ROLE_OUTER;
    }
    ji_kernel_simplify(l, copy);
    return copy;
}

ji_kernel *ji_as_reduction(ji_loops *l, const ji_kernel *k) {
    const ji_scalar *const *operands = ji_product_of(k)->operands;
    return ji_with_sum(l, k, k->axes, ji_scalar_op(l, JI_OP_MUL, operands[0], operands[1]));
}
