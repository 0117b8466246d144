/* Knows where each instruction set's tile routines are listed. */
#include "backend_cpu/routines.h"

#include <string.h>

#include "backend_cpu/tile/table.h"

/* clang-format off */
#define TABLES(X, isa)                                                                             \
    X(access, isa) X(pointwise, isa) X(index, isa) X(reduce, isa) X(gemm, isa) X(attention, isa)   \
    X(convolve, isa) X(winograd, isa) X(norm, isa) X(scan, isa) X(sort, isa)
/* clang-format on */

#define DECLARE(file, isa) extern const ji_routine_entry ji_##file##_routines_##isa[];
#define ADDRESS(file, isa) ji_##file##_routines_##isa,
#define GATHER(isa)                                                                                \
    TABLES(DECLARE, isa)                                                                           \
    static const ji_routine_entry *const isa##_tables[] = {TABLES(ADDRESS, isa)};

GATHER(baseline)

#ifdef __x86_64__
GATHER(avx2)
GATHER(avx512)

static const ji_routine_entry *const *tables_of(ji_isa isa) {
    return isa == JI_ISA_AVX512 ? avx512_tables
           : isa == JI_ISA_AVX2 ? avx2_tables
                                : baseline_tables;
}
#else
static const ji_routine_entry *const *tables_of(JI_UNUSED ji_isa isa) {
    return baseline_tables;
}
#endif

static ji_routine *search(const ji_routine_entry *table, const char *name, size_t length) {
    ji_routine_entry wanted = {0};
    if (length >= sizeof wanted.name)
        return NULL;
    memcpy(wanted.name, name, length);
    while (table->routine && memcmp(table->name, wanted.name, sizeof wanted.name) != 0)
        table++;
    return table->routine;
}

ji_routine *ji_routine_find(ji_isa isa, const char *name, size_t length) {
    if (isa == JI_ISA_AUTO)
        ji_isa_choose(isa, &isa);
    ji_routine *routine = NULL;
    for (int32_t i = 0; !routine && i < JI_COUNT(baseline_tables); i++)
        routine = search(tables_of(isa)[i], name, length);
    return routine;
}

#define FILE_NAME(file, isa) #file,

const char *ji_routine_file(const char *name, size_t length) {
    static const char *const files[] = {TABLES(FILE_NAME, baseline)};
    for (int32_t i = 0; i < JI_COUNT(files); i++) {
        if (search(baseline_tables[i], name, length))
            return files[i];
    }
    return NULL;
}
