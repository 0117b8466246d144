/* How a file of routines lists them by name. Each file is built once for each instruction set,
 * with JI_ISA set to its name, and ends with a table that routines.c knows:
 *
 *     JI_ROUTINE_TABLE(gemm, JI_ROUTINE(gemm_f32) JI_ROUTINE(gemm_pack_f32))
 */
#ifndef JI_TILE_TABLE_H
#define JI_TILE_TABLE_H

#include "abi.h"

typedef struct ji_routine_entry {
    char name[32];
    ji_routine *routine; /* NULL ends a table */
} ji_routine_entry;

#ifndef JI_ISA
#define JI_ISA baseline
#endif

#define JI_JOIN_EXPANDED(a, b) a##_##b
#define JI_JOIN(a, b) JI_JOIN_EXPANDED(a, b)
#define JI_PER_ISA(symbol) JI_JOIN(symbol, JI_ISA)

#define JI_ROUTINE(name) JI_ALIAS(name, name)

#ifndef JI_PACKAGED
#define JI_ALIAS(name, function) {#name, (ji_routine *)(function)},
#define JI_ROUTINE_TABLE(file, ...)                                                                \
    const ji_routine_entry JI_PER_ISA(ji_##file##_routines)[] = {__VA_ARGS__{"", 0}};
#else
/* A package takes only the routines that it calls. It defines JI_USES_NAME as a comma for each,
 * which gives it the symbol ji_routine_NAME. The rest stay unused, and are never compiled. */
#define JI_SECOND_OF(first, second, ...) second
#define JI_SECOND(...) JI_SECOND_OF(__VA_ARGS__)
#define JI_EXPORT(name, function)                                                                  \
    extern __typeof__(function) ji_routine_##name __attribute__((alias(#function)));
#define JI_OMIT(name, function)
#define JI_ALIAS(name, function) JI_SECOND(JI_USES_##name JI_EXPORT, JI_OMIT, )(name, function)
#define JI_ROUTINE_TABLE(file, ...) __VA_ARGS__
#endif

#endif
