/* Computing in IEEE 754's default mode on a thread of the host's, and leaving no trace there.
 *
 *     ji_floats hosts = ji_floats_enter();
 *     ...
 *     ji_floats_leave(hosts);
 *
 * In between, results round to nearest, subnormals are kept and nothing traps. Afterwards the mode
 * and the exception flags are what they were. */
#ifndef JI_FLOATS_H
#define JI_FLOATS_H

#ifdef __x86_64__ /* where fegetenv and fesetenv would cost as much as a small run */

#include <stdint.h>

/* The x87 unit counts as well: long doubles use it, and strtod and printf round as it does. */
typedef struct ji_floats {
    uint32_t sse; /* the mode, and the flags */
    uint16_t x87_mode;
    uint16_t x87_flags;
} ji_floats;

enum {
    JI_FLOAT_FLAGS = 0x3f,
    JI_DEFAULT_SSE_MODE = 0x1f80,
    JI_DEFAULT_X87_MODE = 0x37f
};

static inline ji_floats ji_floats_now(void) {
    uint32_t sse = 0;
    uint16_t mode = 0;
    uint16_t status = 0;
    __asm__ volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
                     : "=m"(sse), "=m"(mode), "=m"(status)::"memory");
    return (ji_floats){sse, mode, status & JI_FLOAT_FLAGS};
}

/* Writing is slow, and seldom needed. */
static inline void ji_floats_change(ji_floats from, ji_floats to) {
    if (from.sse != to.sse)
        __asm__ volatile("ldmxcsr %0" ::"m"(to.sse) : "memory");
    if (from.x87_mode != to.x87_mode || from.x87_flags != to.x87_flags) {
        uint32_t environment[7];
        __asm__ volatile("fnstenv %0" : "=m"(environment));
        environment[0] = to.x87_mode;
        environment[1] = (environment[1] & 0x7f00) | to.x87_flags; /* it keeps the stack's top */
        __asm__ volatile("fldenv %0" ::"m"(environment) : "memory");
    }
}

static inline ji_floats ji_floats_enter(void) {
    ji_floats hosts = ji_floats_now();
    ji_floats_change(hosts, (ji_floats){(hosts.sse & JI_FLOAT_FLAGS) | JI_DEFAULT_SSE_MODE,
                                        JI_DEFAULT_X87_MODE, hosts.x87_flags});
    return hosts;
}

static inline void ji_floats_leave(ji_floats hosts) {
    ji_floats_change(ji_floats_now(), hosts);
}

#else

#include <fenv.h>

typedef fenv_t ji_floats;

static inline ji_floats ji_floats_enter(void) {
    ji_floats hosts;
    fegetenv(&hosts);
    fesetenv(FE_DFL_ENV);
    return hosts;
}

static inline void ji_floats_leave(ji_floats hosts) {
    fesetenv(&hosts);
}

#endif
#endif
