/* How a file of routines lists them by name. Each file is built once for each instruction set,
 * with JI_ISA set to its name, and ends with a table that routines.c knows:
 *
 *     JI_ROUTINE_TABLE(gemm, JI_ROUTINE(gemm_f32) JI_ROUTINE(gemm_pack_f32))
 */
#ifndef JI_TILE_TABLE_H
#define JI_TILE_TABLE_H

#include "abi.h"

typedef struct ji_routine_entry {
    char name[24];
    ji_routine *routine; /* NULL ends a table */
} ji_routine_entry;

#ifndef JI_ISA
#define JI_ISA baseline
#endif

#define JI_JOIN_EXPANDED(a, b) a##_##b
#define JI_JOIN(a, b) JI_JOIN_EXPANDED(a, b)
#define JI_PER_ISA(symbol) JI_JOIN(symbol, JI_ISA)

#define JI_ALIAS(name, function) {#name, (ji_routine *)(function)},
#define JI_ROUTINE(name) JI_ALIAS(name, name)
#define JI_ROUTINE_TABLE(file, ...)                                                                \
    const ji_routine_entry JI_PER_ISA(ji_##file##_routines)[] = {__VA_ARGS__{"", 0}};

#endif
