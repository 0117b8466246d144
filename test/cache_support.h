/* What tests of the cache share: numbered programs whose answers are known. */
#ifndef TEST_CACHE_SUPPORT_H
#define TEST_CACHE_SUPPORT_H

#include <sys/stat.h>

#include "test.h"

enum {
    TEST_NOBODY = 65534
};

/* Has the process run on the CPU with libtcc, and cache in `folder`. Returns the database's path.
 */
const char *test_use_cache(const char *folder);

/* Each number is a program that differs from the others in one literal. This compiles and runs it,
 * and ends the test if it gives a wrong answer. `is_hit` says whether it came from the cache. */
ji_status test_try_numbered(int number, bool *is_hit);

/* The run must also succeed, and leave no error. Returns whether it came from the cache. */
bool test_hits(int number);

/* Within two runs the program is in the cache, whatever state that was in. */
void test_check_stored(int number);

/* Turns on `debug`, and returns what has been logged about the cache since the last call. */
const char *test_cache_log(void);

/* Root may write anywhere, so it becomes TEST_NOBODY for good. Call this in a child. */
void test_give_up_root(void);

struct stat test_status_of(const char *path);

#endif
