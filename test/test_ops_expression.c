/* The op table's rows for the op that is a C expression. */
#include <jitind_custom.h>

#include "op_table.h"

ROW(expression, ALL_DTYPES, EXACT) {
    OUT(ji_expression(g, "x < y ? x : y", JI_VALUES(IN("n", SPECIAL), IN("n", SPECIAL)), dtype));
}

ROW(expression_broadcast, EACH_WIDTH, EXACT) {
    ji_value condition = op_input(c, JI_BOOL, "m, 1", PLAIN);
    OUT(ji_expression(g, "x ? y * 2 : z", JI_VALUES(condition, IN("n", COARSE), ji_real(g, 0.5)),
                      JI_ANY_DTYPE));
}
