/* The test harness. A TEST registers itself, so a new file in test/ needs no other change. */
#ifndef TEST_H
#define TEST_H

#include <jitind.h>
#include <string.h>

/* For tables: registers one test for a row, from a TEST_TABLE body. `name` is copied. */
void test_register(const char *name, void (*run)(const void *row), const void *row);

/* Each ends the running test. A skip is counted, and says why. */
_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
_Noreturn void test_skip(const char *reason);

/* A new, empty folder that is removed after the test. */
const char *test_folder(void);

#define TEST_TABLE(name) __attribute__((constructor)) static void register_##name(void)

#define TEST(name)                                                                                 \
    static void test_##name(const void *row);                                                      \
    TEST_TABLE(name) {                                                                             \
        test_register(#name, test_##name, NULL);                                                   \
    }                                                                                              \
    static void test_##name(__attribute__((unused)) const void *row)

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_OK(call) ((call) == JI_OK ? (void)0 : FAIL("%s: %s", #call, ji_last_error()))

#define CHECK_EQUAL(actual, expected)                                                              \
    do {                                                                                           \
        long long actual_ = (long long)(actual);                                                   \
        long long expected_ = (long long)(expected);                                               \
        if (actual_ != expected_)                                                                  \
            FAIL("%s is %lld, not %lld", #actual, actual_, expected_);                             \
    } while (0)

#define CHECK_CONTAINS(text, part)                                                                 \
    do {                                                                                           \
        const char *text_ = (text);                                                                \
        if (!text_ || !strstr(text_, part))                                                        \
            FAIL("\"%s\" is not in \"%s\"", part, text_ ? text_ : "(NULL)");                       \
    } while (0)

/* The call fails with that status, and with a message that holds `part`. */
#define CHECK_ERROR(call, status, part)                                                            \
    do {                                                                                           \
        CHECK_EQUAL(call, status);                                                                 \
        CHECK_CONTAINS(ji_last_error(), part);                                                     \
    } while (0)

#endif
