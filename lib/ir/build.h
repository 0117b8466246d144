/* What the public builder functions share: recording one call, and parsing sizes. */
#ifndef JI_BUILD_H
#define JI_BUILD_H

#include "ir/graph.h"

#define JI_NONE 0, NULL /* an empty list */

/* These follow the sticky-error rule, and take a NULL graph. */

ji_value ji_record(ji_graph *g, ji_op op, int32_t input_count, const ji_value *inputs,
                   int32_t attr_count, const ji_expr *attrs);

/* Records a call whose attributes end with a list of the user's, one item for each axis. */
ji_value ji_record_list(ji_graph *g, ji_op op, int32_t input_count, const ji_value *inputs,
                        int32_t attr_count, const ji_expr *attrs, int32_t count,
                        const ji_expr *list);

/* Whether a list of the user's can be read and has at most `limit` items. */
bool ji_accept_list(ji_graph *g, const char *op_name, int32_t count, const void *list,
                    int32_t limit);
bool ji_accept_pointer(ji_graph *g, const char *op_name, const void *pointer, const char *what);

/* ---- size_parse.c. These throw. */

typedef struct ji_size_parser {
    ji_graph *g;
    const char *text; /* for messages */
    const char *at;
    int32_t depth;
    bool checks_divisors; /* records a CHECK for each divisor that may be zero */
    ji_status failure;    /* what bad syntax throws */

    /* Reads the operand at `at` that is neither a number, a call nor a bracket. */
    ji_expr (*read_reference)(struct ji_size_parser *parser);
} ji_size_parser;

ji_expr ji_parse_size(ji_size_parser *parser);
_Noreturn void ji_parse_fail(const ji_size_parser *parser, const char *format, ...) JI_PRINTF(2);

/* Each of these first skips blanks. */
char ji_parse_peek(ji_size_parser *parser);
bool ji_parse_accept(ji_size_parser *parser, const char *token);
void ji_parse_expect(ji_size_parser *parser, const char *token);
const char *ji_parse_word(ji_size_parser *parser); /* "" if there is none */
int64_t ji_parse_integer(ji_size_parser *parser);
uint64_t ji_parse_hex(ji_size_parser *parser, int32_t digits);

/* Records a CHECK that the integer division of `dividend` by `divisor` is not by zero. */
void ji_check_divisor(ji_graph *g, ji_expr dividend, ji_expr divisor);

#endif
