/* Knows which instruction sets this CPU has. */
#include "backend_cpu/isa.h"

#include <stdatomic.h>

#include "base/hash.h"

#ifdef __x86_64__
#include <cpuid.h>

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

uint64_t ji_cpu_features(void) {
    unsigned a;
    unsigned b;
    unsigned d;
    unsigned words[6] = {0};
    __get_cpuid(1, &a, &b, &words[0], &d);
    __get_cpuid(0x80000001, &a, &b, &words[1], &d);
    __get_cpuid_count(7, 0, &a, &words[2], &words[3], &words[4]);
    __get_cpuid_count(7, 1, &words[5], &b, &a, &d);
    return ji_hash64(words, sizeof words);
}
#else
#include <sys/auxv.h>

static ji_isa detect(void) {
    return JI_ISA_BASELINE;
}

uint64_t ji_cpu_features(void) {
    unsigned long words[] = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
    return ji_hash64(words, sizeof words);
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
