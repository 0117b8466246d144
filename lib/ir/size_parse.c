/* Reads size expressions, with Python's operators and precedence, by recursive descent. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text_file.h"
#include "ir/build.h"

enum {
    MAX_NESTING = 100,
    MAX_QUOTED = 120 /* bytes of the text that a message shows */
};

/* ---- Tokens. <ctype.h> is of no use here, since it follows the host's locale. */

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (unsigned char)c >= 0x80;
}

void ji_parse_fail(const ji_size_parser *parser, const char *format, ...) {
    char cause[JI_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    ji_throw(&parser->g->arena, parser->failure, "%s, at column %td of \"%.*s\"", cause,
             parser->at - parser->text + 1, MAX_QUOTED, parser->text);
}

char ji_parse_peek(ji_size_parser *parser) {
    parser->at += ji_count_blanks(parser->at);
    return *parser->at;
}

bool ji_parse_accept(ji_size_parser *parser, const char *token) {
    size_t length = strlen(token);
    if (ji_parse_peek(parser) != *token || strncmp(parser->at, token, length) != 0)
        return false;
    parser->at += length;
    return true;
}

void ji_parse_expect(ji_size_parser *parser, const char *token) {
    if (!ji_parse_accept(parser, token))
        ji_parse_fail(parser, "expected '%s'", token);
}

const char *ji_parse_word(ji_size_parser *parser) {
    if (!is_letter(ji_parse_peek(parser)))
        return "";
    const char *start = parser->at;
    while ((is_letter(*parser->at) || is_digit(*parser->at)) && !ji_count_blanks(parser->at))
        parser->at++;
    return ji_format(&parser->g->arena, "%.*s", (int)(parser->at - start), start);
}

int64_t ji_parse_integer(ji_size_parser *parser) {
    int64_t sign = ji_parse_accept(parser, "-") ? -1 : 1;
    if (!is_digit(ji_parse_peek(parser)))
        ji_parse_fail(parser, "expected an integer");
    int64_t value = 0;
    for (; is_digit(*parser->at); parser->at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, sign * (*parser->at - '0'), &value))
            ji_parse_fail(parser, "an integer does not fit 64 bits");
    return value;
}

uint64_t ji_parse_hex(ji_size_parser *parser, int32_t digits) {
    uint64_t value = 0;
    ji_parse_peek(parser);
    for (int32_t i = 0; i < digits; i++, parser->at++) {
        char letter = (char)(*parser->at | ' ');
        if (!is_digit(*parser->at) && (letter < 'a' || letter > 'f'))
            ji_parse_fail(parser, "expected %d hexadecimal digits", digits);
        value = value << 4 | (uint64_t)(letter >= 'a' ? letter - 'a' + 10 : letter - '0');
    }
    return value;
}

/* ---- Operands */

static ji_expr read_number(ji_size_parser *parser) {
    char after_digits = parser->at[strspn(parser->at, "0123456789")];
    if (after_digits != '.' && after_digits != 'e' && after_digits != 'E')
        return ji_parse_integer(parser);
    return ji_expr_real(&parser->g->exprs,
                        ji_parse_real(&parser->g->arena, parser->at, &parser->at));
}

static const struct function {
    const char *name;
    ji_expr_kind kind;
    int32_t arity;
} functions[] = {
    {"min", JI_EXPR_MIN, 2},        {"max", JI_EXPR_MAX, 2},      {"floor", JI_EXPR_FLOOR, 1},
    {"ceil", JI_EXPR_CEIL, 1},      {"trunc", JI_EXPR_TRUNC, 1},  {"round", JI_EXPR_ROUND, 1},
    {"sqrt", JI_EXPR_REAL_SQRT, 1}, {"pow", JI_EXPR_REAL_POW, 2}, {"select", JI_EXPR_SELECT, 3},
    {"real", JI_EXPR_TO_REAL, 1},
};

static ji_expr read_arguments(ji_size_parser *parser, const struct function *function) {
    ji_exprs *x = &parser->g->exprs;
    ji_expr operands[3] = {0};
    for (int32_t i = 0; i < function->arity; i++) {
        operands[i] = ji_parse_size(parser);
        ji_parse_expect(parser, i + 1 < function->arity ? "," : ")");
    }
    return ji_expr_make(x, function->kind, function->arity, operands);
}

/* bits(7ff8000000000001) is the double with that pattern, which is how a NaN keeps its payload. */
static ji_expr read_bits(ji_size_parser *parser) {
    double value = ji_real_of_bits((int64_t)ji_parse_hex(parser, 16));
    ji_parse_expect(parser, ")");
    return ji_expr_real(&parser->g->exprs, value);
}

static ji_expr read_call(ji_size_parser *parser, const char *name) {
    if (strcmp(name, "bits") == 0)
        return read_bits(parser);
    for (int32_t i = 0; i < JI_COUNT(functions); i++)
        if (strcmp(name, functions[i].name) == 0)
            return read_arguments(parser, &functions[i]);
    ji_parse_fail(parser, "no function is named %s", name);
}

static ji_expr read_operand(ji_size_parser *parser) {
    if (ji_parse_accept(parser, "(")) {
        ji_expr inner = ji_parse_size(parser);
        ji_parse_expect(parser, ")");
        return inner;
    }
    const char *start = parser->at;
    if (is_digit(start[0]) || (start[0] == '.' && is_digit(start[1])))
        return read_number(parser);
    const char *word = ji_parse_word(parser);
    if (*word && ji_parse_accept(parser, "("))
        return read_call(parser, word);
    if (strcmp(word, "inf") == 0 || strcmp(word, "nan") == 0)
        return ji_expr_real(&parser->g->exprs, *word == 'i' ? INFINITY : NAN);
    parser->at = start;
    return parser->read_reference(parser);
}

/* ---- Operators */

static ji_expr read_signed(ji_size_parser *parser) {
    ji_exprs *x = &parser->g->exprs;
    bool negated = false;
    while (ji_parse_accept(parser, "-"))
        negated = !negated;
    ji_expr operand = read_operand(parser);
    return negated ? ji_expr_mul(x, -1, operand) : operand;
}

static ji_expr read_divisor(ji_size_parser *parser, ji_expr dividend) {
    ji_expr divisor = read_signed(parser);
    if (parser->checks_divisors)
        ji_check_divisor(parser->g, dividend, divisor);
    return divisor;
}

static ji_expr read_product(ji_size_parser *parser) {
    ji_exprs *x = &parser->g->exprs;
    ji_expr e = read_signed(parser);
    for (;;) {
        if (ji_parse_accept(parser, "*"))
            e = ji_expr_mul(x, e, read_signed(parser));
        else if (ji_parse_accept(parser, "//"))
            e = ji_expr_floor_div(x, e, read_divisor(parser, e));
        else if (ji_parse_accept(parser, "%"))
            e = ji_expr_mod(x, e, read_divisor(parser, e));
        else if (ji_parse_accept(parser, "/"))
            e = ji_expr_make(x, JI_EXPR_REAL_DIV, JI_LIST(e, read_signed(parser)));
        else
            return e;
    }
}

static ji_expr read_sum(ji_size_parser *parser) {
    ji_exprs *x = &parser->g->exprs;
    ji_expr e = read_product(parser);
    for (;;) {
        if (ji_parse_accept(parser, "+"))
            e = ji_expr_add(x, e, read_product(parser));
        else if (ji_parse_accept(parser, "-"))
            e = ji_expr_sub(x, e, read_product(parser));
        else
            return e;
    }
}

static const struct comparison {
    const char *token;
    ji_expr (*build)(ji_exprs *x, ji_expr a, ji_expr b);
    bool swaps;
} comparisons[] = {
    {"==", ji_expr_eq, false}, {"!=", ji_expr_ne, false}, {"<=", ji_expr_le, false},
    {">=", ji_expr_le, true},  {"<", ji_expr_lt, false},  {">", ji_expr_lt, true},
};

static ji_expr read_comparison(ji_size_parser *parser) {
    ji_exprs *x = &parser->g->exprs;
    ji_expr left = read_sum(parser);
    for (const struct comparison *c = comparisons; c < comparisons + JI_COUNT(comparisons); c++) {
        if (!ji_parse_accept(parser, c->token))
            continue;
        ji_expr right = read_sum(parser);
        return c->swaps ? c->build(x, right, left) : c->build(x, left, right);
    }
    return left;
}

ji_expr ji_parse_size(ji_size_parser *parser) {
    if (parser->depth++ > MAX_NESTING)
        ji_parse_fail(parser, "brackets nest more than %d deep", MAX_NESTING);
    ji_expr e = read_comparison(parser);
    parser->depth--;
    return e;
}
