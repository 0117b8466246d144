/* Keeping programs usable in a forked child, whatever other threads were doing with them. */
#ifndef JI_FORKS_H
#define JI_FORKS_H

#include "runtime/program.h"

/* For as long as a program's locks exist. */
void ji_forks_watch(ji_program *program);
void ji_forks_unwatch(ji_program *program);

/* Round stores that a child must see all of, or none. Nothing between may wait or call the host. */
void ji_forks_hold(void);
void ji_forks_allow(void);

/* The program's lock for adding a variant, or preparing one. */
void ji_start_compiling(ji_program *program);
void ji_stop_compiling(ji_program *program);

#endif
