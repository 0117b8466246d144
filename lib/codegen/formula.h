/* The user's C, as it is written into source for libtcc, for a C compiler and for nvrtc alike. */
#ifndef JI_FORMULA_H
#define JI_FORMULA_H

#include "ir/loops.h"

/* Declares what the formulas name of the C library, and the compiler may lack. */
void ji_print_formula_library(ji_text *text, int32_t count, const ji_formula *const *formulas);

/* Prints statements that end by giving the formula's value to `sink`, such as "return" or "out =".
 * `operands` are C expressions. From here on a compiler takes the label for the file's name. */
void ji_print_formula(ji_text *text, const ji_formula *formula, const char *const *operands,
                      const char *indent, const char *sink);

/* The library, then a function for each of the module's formulas, with its name and its types.
 * `text` is the source so far, after which the lines count on in `file`. */
void ji_print_formula_functions(ji_text *text, const ji_loops *l, const char *qualifiers,
                                const char *file);

/* Heads the thread's error, a compiler's, with the formulas that may have caused it. */
void ji_blame_formulas(int32_t count, const ji_formula *const *formulas);

/* The functions that a formula may call, for a compiler that links in memory. */
typedef struct ji_library_function {
    const char *name; /* NULL ends the table */
    const char *declaration;
    const void *address;
} ji_library_function;

extern const ji_library_function ji_formula_functions[];

#endif
