/* Knows which instruction sets this CPU has, and where each one's tile routines are listed. */
#include "backend_cpu/routines.h"

#include "backend_cpu/tile/table.h"
#include "host.h"

#include <stdatomic.h>
#include <string.h>

/* clang-format off */
#define TABLES(X, isa)                                                                             \
    X(access, isa) X(pointwise, isa) X(index, isa) X(reduce, isa) X(gemm, isa) X(attention, isa)   \
    X(scan, isa) X(sort, isa)
/* clang-format on */

#define DECLARE(file, isa) extern const ji_routine_entry ji_##file##_routines_##isa[];
#define ADDRESS(file, isa) ji_##file##_routines_##isa,
#define GATHER(isa)                                                                                \
    TABLES(DECLARE, isa)                                                                           \
    static const ji_routine_entry *const isa##_tables[] = {TABLES(ADDRESS, isa)};

GATHER(baseline)

#ifdef __x86_64__
#include <cpuid.h>

GATHER(avx2)
GATHER(avx512)

static const ji_routine_entry *const *tables_of(ji_isa isa) {
    return isa == JI_ISA_AVX512 ? avx512_tables
           : isa == JI_ISA_AVX2 ? avx2_tables
                                : baseline_tables;
}

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

/* The CPU must have the instructions, and the system must save their registers. */
static ji_isa detect(void) {
    enum {
        SAVES_YMM = 0x06,
        SAVES_ZMM = 0xe6
    };
    unsigned a;
    unsigned b;
    unsigned c;
    unsigned d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return JI_ISA_BASELINE;
    unsigned saved;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        !has_all(b, bit_AVX2 | bit_BMI2))
        return JI_ISA_BASELINE;
    if (!has_all(saved, SAVES_ZMM) ||
        !has_all(b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ))
        return JI_ISA_AVX2;
    return JI_ISA_AVX512;
}
#else
static const ji_routine_entry *const *tables_of(__attribute__((unused)) ji_isa isa) {
    return baseline_tables;
}

static ji_isa detect(void) {
    return JI_ISA_BASELINE;
}
#endif

/* In a virtual machine CPUID takes tens of microseconds, so it is asked once. */
static ji_isa best_isa(void) {
    static _Atomic(ji_isa) best = JI_ISA_AUTO;
    if (best == JI_ISA_AUTO)
        best = detect();
    return best;
}

ji_status ji_isa_choose(ji_isa wanted, ji_isa *chosen) {
    ji_isa best = best_isa();
    if (wanted > best)
        return ji_fail(JI_ERROR_UNSUPPORTED,
                       "isa is set to %s, but the best that this CPU has is %s",
                       ji_isa_name(wanted), ji_isa_name(best));
    *chosen = wanted == JI_ISA_AUTO ? best : wanted;
    return JI_OK;
}

const char *ji_isa_name(ji_isa isa) {
    static const char *const names[] = {[JI_ISA_AUTO] = "auto",
                                        [JI_ISA_BASELINE] = "baseline",
                                        [JI_ISA_AVX2] = "avx2",
                                        [JI_ISA_AVX512] = "avx512"};
    return names[isa];
}

ji_routine *ji_routine_find(ji_isa isa, const char *name, size_t length) {
    ji_routine_entry wanted = {0};
    if (length >= sizeof wanted.name)
        return NULL;
    memcpy(wanted.name, name, length);
    const ji_routine_entry *const *tables = tables_of(isa == JI_ISA_AUTO ? best_isa() : isa);
    for (int32_t i = 0; i < JI_COUNT(baseline_tables); i++) {
        for (const ji_routine_entry *entry = tables[i]; entry->routine; entry++) {
            if (memcmp(entry->name, wanted.name, sizeof wanted.name) == 0)
                return entry->routine;
        }
    }
    return NULL;
}
