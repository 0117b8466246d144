/* Files and child processes for tests. A failure fails the test. */
#ifndef TEST_FILES_H
#define TEST_FILES_H

#include <stddef.h>

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier): as clang has it */
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define TEST_HAS_ASAN 1
#else
#define TEST_HAS_ASAN 0
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define TEST_HAS_TSAN 1
#else
#define TEST_HAS_TSAN 0
#endif

/* "folder/name". The text lasts as long as the test. */
const char *test_path(const char *folder, const char *name);

void test_write_file(const char *path, const void *data, size_t bytes);

/* The whole file with a terminator, for free(). `bytes` may be NULL. */
char *test_read_file(const char *path, size_t *bytes);

int test_count_entries(const char *folder);

/* A sanitizer does not hold its allocator's locks across fork(), so a child may inherit one from
 * another thread and hang. This skips the test if there is a sanitizer and such a thread. */
void test_need_fork(void);

/* Runs `body` in a new process, if test_need_fork allows. Joining it fails the test unless `body`
 * returned. */
int test_fork(void (*body)(int argument), int argument);
void test_join(int process);

#endif
