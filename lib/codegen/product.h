/* Finding the product in a CONTRACT or an ATTENTION kernel, and making copies that compute it in
 * another way. */
#ifndef JI_PRODUCT_H
#define JI_PRODUCT_H

#include "ir/loops.h"

const ji_scalar *ji_product_of(const ji_kernel *k);

/* A copy of a kernel with other axes, and with a value in place of its product. */
ji_kernel *ji_with_product(ji_loops *l, const ji_kernel *k, ji_axis_list axes,
                           const ji_scalar *value);

/* The same, as a REDUCE kernel whose product is the sum of `term` over the inner axes. */
ji_kernel *ji_with_sum(ji_loops *l, const ji_kernel *k, ji_axis_list axes, const ji_scalar *term);

/* A REDUCE kernel that does what a CONTRACT kernel does. */
ji_kernel *ji_as_reduction(ji_loops *l, const ji_kernel *k);

#endif
