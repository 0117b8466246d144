/* What the tests of repros and of the minifier share. */
#ifndef TEST_SUPPORT_REPRO_H
#define TEST_SUPPORT_REPRO_H

#include <jitind_custom.h>
#include <jitind_repro.h>

#include "files.h"
#include "support.h"

/* Overrides of a pointwise op, for each kind of failure. */
#define TEST_BAD_TEXT "x +* ; not C"
#define TEST_CRASH "*(volatile int *)0"
#define TEST_WRONG "x + 1"

/* Sets "repro" for the process, and returns the "repro_dir", which does not exist yet. */
const char *test_watch(const char *level);

/* The one folder in there. */
const char *test_only_repro(const char *parent);

/* sin three times, then a relu if asked, then cos three times, on a 20 by 20 input. */
ji_graph *test_sandwich(bool has_relu);

/* Compiles a graph that has one output and runs it on the process's device. Frees the graph. */
ji_status test_run_once(ji_graph *g, ji_tensor *const *inputs);
ji_status test_run_sandwich(bool has_relu);

/* Runs `body` in a new process, and returns the signal that ended it, or 0. */
int test_signal_of(void (*body)(int argument), int argument);

/* A file of a folder, which lasts until the next call. */
const char *test_file_in(const char *folder, const char *name);

#endif
