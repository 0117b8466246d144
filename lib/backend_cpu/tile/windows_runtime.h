/* Heads each unit of a Windows package, which then needs only the system's Universal C Runtime.
 *
 * mingw-w64's own libm uses the x87: its sin(1e22) has no right digit, and its pow is a hundred
 * units off. Linking with -lucrt replaces most of it, but of the functions below that library
 * offers only the addresses. */
#ifndef JI_TILE_WINDOWS_RUNTIME_H
#define JI_TILE_WINDOWS_RUNTIME_H

/* clang-format off */

/* A function in assembly, of which the linker keeps one copy. */
#define JI_ONCE(name, instructions)                                                                \
    __asm__(".section .text$" #name ", \"xr\"\n"                                                   \
            ".linkonce discard\n"                                                                  \
            ".globl " #name "\n"                                                                   \
            #name ": " instructions "\n"                                                           \
            ".text");

#define JI_PRAGMA(text) _Pragma(#text)
#define JI_FROM_SYSTEM(name)                                                                       \
    JI_PRAGMA(redefine_extname name ji_system_##name)                                              \
    JI_ONCE(ji_system_##name, "jmp *__imp_" #name "(%rip)")
#define JI_BOTH_FROM_SYSTEM(name) JI_FROM_SYSTEM(name) JI_FROM_SYSTEM(name##f)

JI_BOTH_FROM_SYSTEM(atan2) JI_BOTH_FROM_SYSTEM(ceil)  JI_BOTH_FROM_SYSTEM(cos)
JI_BOTH_FROM_SYSTEM(exp)   JI_BOTH_FROM_SYSTEM(floor) JI_BOTH_FROM_SYSTEM(fmod)
JI_BOTH_FROM_SYSTEM(log)   JI_BOTH_FROM_SYSTEM(modf)  JI_BOTH_FROM_SYSTEM(lgamma)
JI_BOTH_FROM_SYSTEM(pow)   JI_BOTH_FROM_SYSTEM(sin)   JI_BOTH_FROM_SYSTEM(sqrt)
JI_FROM_SYSTEM(acosf) JI_FROM_SYSTEM(asinf)  JI_FROM_SYSTEM(atanf) JI_FROM_SYSTEM(coshf)
JI_FROM_SYSTEM(ldexp) JI_FROM_SYSTEM(log10f) JI_FROM_SYSTEM(sinhf) JI_FROM_SYSTEM(tanf)

/* There is nothing to set up, so the DLL goes without mingw-w64's start-up code. */
JI_ONCE(DllMainCRTStartup, "mov $1, %eax; ret")

/* Touches each page of a new frame of %rax bytes. It is libgcc's, which clang may not find. */
#ifdef __clang__
JI_ONCE(___chkstk_ms, "push %rax; push %rcx; mov %rsp, %rcx\n"
                      "1: sub $4096, %rcx; cmpb $0, (%rcx); sub $4096, %rax; jg 1b\n"
                      "pop %rcx; pop %rax; ret")
#endif

/* clang-format on */

#endif
