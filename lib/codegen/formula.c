/* Writing formulas as C, with the part of the C library that they use. */
#include "codegen/formula.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/unit.h"

enum {
    MOST_BLAMED = 3,
    MOST_QUOTED = 120 /* bytes of a formula's text */
};

/* ---- The library. libtcc has no headers, and nvrtc's lack the constants. */

#define FUNCTION(result, name, ...) {#name, #result " " #name "(" #__VA_ARGS__ ");", name},
#define UNARY(name) FUNCTION(double, name, double) FUNCTION(float, name##f, float)
#define BINARY(name) FUNCTION(double, name, double, double) FUNCTION(float, name##f, float, float)
#define ROUNDING(result, name) FUNCTION(result, name, double) FUNCTION(result, name##f, float)

/* clang-format off */
const ji_library_function ji_formula_functions[] = {
    UNARY(acos)  UNARY(acosh) UNARY(asin)  UNARY(asinh) UNARY(atan)   UNARY(atanh) UNARY(cbrt)
    UNARY(ceil)  UNARY(cos)   UNARY(cosh)  UNARY(erf)   UNARY(erfc)   UNARY(exp)   UNARY(exp2)
    UNARY(expm1) UNARY(fabs)  UNARY(floor) UNARY(log)   UNARY(log10)  UNARY(log1p) UNARY(log2)
    UNARY(logb)  UNARY(rint)  UNARY(round) UNARY(sin)   UNARY(sinh)   UNARY(sqrt)  UNARY(tan)
    UNARY(tanh)  UNARY(trunc) UNARY(lgamma) UNARY(tgamma) UNARY(nearbyint)
    BINARY(atan2) BINARY(copysign) BINARY(fdim) BINARY(fmax) BINARY(fmin) BINARY(fmod)
    BINARY(hypot) BINARY(nextafter) BINARY(pow) BINARY(remainder)
    ROUNDING(int, ilogb) ROUNDING(long, lrint) ROUNDING(long, lround)
    ROUNDING(long long, llrint) ROUNDING(long long, llround)
    FUNCTION(double, fma, double, double, double) FUNCTION(float, fmaf, float, float, float)
    FUNCTION(double, ldexp, double, int)          FUNCTION(float, ldexpf, float, int)
    FUNCTION(double, scalbn, double, int)         FUNCTION(float, scalbnf, float, int)
    FUNCTION(double, frexp, double, int *)        FUNCTION(float, frexpf, float, int *)
    FUNCTION(double, modf, double, double *)      FUNCTION(float, modff, float, float *)
    FUNCTION(int, abs, int) FUNCTION(long, labs, long) FUNCTION(long long, llabs, long long)
    FUNCTION(void, abort, void) /* for the formulas: jitind never calls it */
    {NULL, NULL, NULL}};
/* clang-format on */

typedef struct definition {
    const char *name;
    const char *text;
} definition;

#define MACRO(name, rest)                                                                          \
    { #name, "#ifndef " #name "\n#define " #name rest "\n#endif" }
#define TYPE(name, type)                                                                           \
    { #name, "typedef " #type " " #name ";" }

static const definition for_all[] = {
    MACRO(INFINITY, " (1e30f * 1e30f)"),
    MACRO(NAN, " (-(1e30f * 1e30f * 0.0f))"),
    MACRO(M_E, " 2.718281828459045"),
    MACRO(M_LOG2E, " 1.4426950408889634"),
    MACRO(M_LOG10E, " 0.4342944819032518"),
    MACRO(M_LN2, " 0.6931471805599453"),
    MACRO(M_LN10, " 2.302585092994046"),
    MACRO(M_PI, " 3.141592653589793"),
    MACRO(M_PI_2, " 1.5707963267948966"),
    MACRO(M_PI_4, " 0.7853981633974483"),
    MACRO(M_1_PI, " 0.3183098861837907"),
    MACRO(M_2_PI, " 0.6366197723675814"),
    MACRO(M_2_SQRTPI, " 1.1283791670955126"),
    MACRO(M_SQRT2, " 1.4142135623730951"),
    MACRO(M_SQRT1_2, " 0.7071067811865476"),
    TYPE(int8_t, signed char),
    TYPE(int16_t, short),
    TYPE(int32_t, int),
    TYPE(uint8_t, unsigned char),
    TYPE(uint16_t, unsigned short),
    TYPE(uint32_t, unsigned),
};

static const definition for_libtcc[] = {
    MACRO(bool, " _Bool"),
    MACRO(true, " 1"),
    MACRO(false, " 0"),
    MACRO(isnan, "(a) ((a) != (a))"),
    MACRO(isinf, "(a) ((a) == (a) && (a) - (a) != 0)"),
    MACRO(isfinite, "(a) ((a) - (a) == 0)"),
    {"signbit", "double copysign(double, double);\n#define signbit(a) (copysign(1, a) < 0)"},
};

#define WORD_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static void add_words(ji_arena *arena, ji_map *words, const char *text) {
    while (*text) {
        size_t length = strspn(text, WORD_BYTES);
        if (length)
            ji_map_at(arena, words, text, length);
        text += JI_MAX(length, 1);
    }
}

static void print_if_named(ji_text *text, const ji_map *words, const char *name, const char *code) {
    if (ji_map_find(words, name, strlen(name)))
        ji_print(text, "%s\n", code);
}

void ji_print_formula_library(ji_text *text, int32_t count, const ji_formula *const *formulas) {
    ji_map words = {0};
    for (int32_t i = 0; i < count; i++)
        add_words(text->arena, &words, formulas[i]->text);
    ji_print(text, "\n#if defined(__TINYC__)\n");
    for (const ji_library_function *f = ji_formula_functions; f->name; f++)
        print_if_named(text, &words, f->name, f->declaration);
    for (int32_t i = 0; i < JI_COUNT(for_libtcc); i++)
        print_if_named(text, &words, for_libtcc[i].name, for_libtcc[i].text);
    ji_print(text, "#elif !defined(__CUDACC__)\n"
                   "#include <math.h>\n#include <stdbool.h>\n#include <stdlib.h>\n#endif\n");
    for (int32_t i = 0; i < JI_COUNT(for_all); i++)
        print_if_named(text, &words, for_all[i].name, for_all[i].text);
}

/* ---- Formulas */

/* The text has a line to itself, so that a compiler's line and column point into it. */
void ji_print_formula(ji_text *text, const ji_formula *formula, const char *const *operands,
                      const char *indent, const char *sink) {
    ji_map words = {0};
    add_words(text->arena, &words, formula->text);
    int32_t count = formula->operand_count - formula->guarded;
    for (int32_t i = 0; i < count; i++) {
        const char *names[] = {i < 3 ? ji_format(text->arena, "%c", "xyz"[i]) : "",
                               ji_format(text->arena, "x%d", i)};
        for (int32_t j = 0; j < JI_COUNT(names); j++) {
            if (ji_map_find(&words, names[j], strlen(names[j])))
                ji_print(text, "%sconst %s %s = %s;\n", indent, ji_c_type(formula->operands[i]),
                         names[j], operands[i]);
        }
    }
    ji_print(text, "%s%s ", indent, sink);
    if (formula->guarded)
        ji_print(text, "!%s ? 0 : ", operands[count]);
    if (formula->dtype == JI_BOOL)
        ji_print(text, "0 != (\n");
    else
        ji_print(text, "(%s)(\n", ji_c_type(formula->dtype));
    ji_print(text, "#line 1 \"<%s>\"\n%s\n%s);\n", formula->label, formula->text, indent);
}

void ji_print_formula_functions(ji_text *text, const ji_loops *l, const char *qualifiers,
                                const char *file) {
    if (l->formulas.count == 0)
        return;
    ji_print_formula_library(text, l->formulas.count, l->formulas.items);
    for (int32_t number = 0; number < l->formulas.count; number++) {
        const ji_formula *formula = l->formulas.items[number];
        const char *operands[JI_SCALAR_OPERANDS] = {NULL};
        ji_print(text, "\n%s %s %s(", qualifiers, ji_c_type(formula->dtype), formula->name);
        for (int32_t i = 0; i < formula->operand_count; i++) {
            operands[i] = ji_format(text->arena, "ji_in%d", i);
            ji_print(text, "%s%s %s", i ? ", " : "", ji_c_type(formula->operands[i]), operands[i]);
        }
        ji_print(text, ") {\n");
        ji_print_formula(text, formula, operands, "    ", "return");
        ji_print(text, "}\n");
    }
    int64_t next_line = 2;
    for (size_t i = 0; i < text->length; i++)
        next_line += text->data[i] == '\n';
    ji_print(text, "#line %lld \"%s\"\n", (long long)next_line, file);
}

/* ---- Errors */

/* A compiler names the formula's label. A linker names only the function that is missing. */
static bool is_named(const ji_formula *formula, const char *message, bool by_label) {
    char label[64];
    snprintf(label, sizeof label, "<%s>", formula->label);
    if (by_label)
        return strstr(message, label) != NULL;
    for (const char *word = formula->text; *word;) {
        size_t length = strspn(word, WORD_BYTES);
        bool is_called = length > 0 && word[length + strspn(word + length, " ")] == '(';
        if (is_called && memmem(message, strlen(message), word, length))
            return true;
        word += JI_MAX(length, 1);
    }
    return false;
}

void ji_blame_formulas(int32_t count, const ji_formula *const *formulas) {
    char blamed[MOST_BLAMED * (MOST_QUOTED + 80)] = "";
    int32_t found = 0;
    for (int32_t by_label = 1; by_label >= 0 && !found; by_label--) {
        for (int32_t i = 0; i < count && found < MOST_BLAMED; i++) {
            if (!is_named(formulas[i], ji_last_error(), by_label))
                continue;
            size_t used = strlen(blamed);
            snprintf(blamed + used, sizeof blamed - used, "%s%s, `%.*s%s`", found++ ? ", or " : "",
                     formulas[i]->label, MOST_QUOTED, formulas[i]->text,
                     strlen(formulas[i]->text) > MOST_QUOTED ? "..." : "");
        }
    }
    if (found)
        ji_fail(ji_last_status(), "%s: %s", blamed, ji_last_error());
}
