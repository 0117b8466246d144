/* Files and child processes for tests. */
#include "files.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "test.h"

const char *test_path(const char *folder, const char *name) {
    static ji_arena paths;
    return ji_format(&paths, "%s/%s", folder, name);
}

void test_write_file(const char *path, const void *data, size_t bytes) {
    FILE *file = fopen(path, "w");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0)
        FAIL("could not write %s: %m", path);
}

char *test_read_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "r");
    if (!file)
        FAIL("could not read %s: %m", path);
    char *text = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&text, &length);
    char block[4096];
    for (size_t count; (count = fread(block, 1, sizeof block, file)) > 0;)
        fwrite(block, 1, count, copy);
    fclose(copy);
    fclose(file);
    if (bytes)
        *bytes = length;
    return text;
}

int test_count_entries(const char *folder) {
    DIR *list = opendir(folder);
    CHECK(list);
    int count = -2;
    while (readdir(list))
        count++;
    closedir(list);
    return count;
}

void test_need_fork(void) {
    if ((TEST_HAS_ASAN || TEST_HAS_TSAN) && test_count_entries("/proc/self/task") > 1)
        test_skip("another thread may hold a sanitizer's own lock in the child");
}

int test_fork(void (*body)(int argument), int argument) {
    test_need_fork();
    fflush(NULL);
    pid_t process = fork();
    CHECK(process >= 0);
    if (process)
        return process;
    body(argument);
    _exit(0);
}

void test_join(int process) {
    int status = -1;
    CHECK_EQUAL(waitpid(process, &status, 0), process);
    CHECK_EQUAL(status, 0);
}
