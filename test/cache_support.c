/* Numbered programs that go through the cache. */
#include "cache_support.h"

#include <stdio.h>
#include <unistd.h>

#include "cache/place.h"
#include "files.h"
#include "support_device.h"

const char *test_use_cache(const char *folder) {
    const char *const settings[][2] = {
        {"cache_dir", folder},   {"cache", "on"},   {"device", "cpu"}, {"compiler", "tcc"},
        {"debug_symbol", "off"}, {"verify", "off"}, {"threads", "1"}};
    for (int i = 0; i < JI_COUNT(settings); i++)
        CHECK_OK(ji_settings_set(NULL, settings[i][0], settings[i][1]));
    return test_path(folder, JI_CACHE_DATABASE);
}

ji_status test_try_numbered(int number, bool *is_hit) {
    float x[] = {1, -2, 3};
    float y[] = {0, 0, 0};
    ji_tensor *input = ji_tensor_wrap(x, JI_F32, JI_LIST(3), NULL);
    ji_tensor *output = ji_tensor_wrap(y, JI_F32, JI_LIST(3), NULL);
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_mul(g, ji_input(g, "x", JI_F32, "n"), ji_real(g, number + 0.5)));
    ji_program *program = test_compile(g);
    ji_status status = test_run(program, 1, &input, 1, &output);
    for (int i = 0; i < JI_COUNT(x) && status == JI_OK; i++)
        if (y[i] != x[i] * (number + 0.5))
            FAIL("program %d gave %g for %g", number, y[i], x[i]);
    *is_hit = ji_counter_value(program, JI_COUNTER_CACHE_HITS) == 1;
    ji_program_free(program);
    ji_graph_free(g);
    ji_tensor_free(output);
    ji_tensor_free(input);
    return status;
}

bool test_hits(int number) {
    bool is_hit = false;
    uint32_t failures = ji_failure_count();
    CHECK_OK(test_try_numbered(number, &is_hit));
    if (ji_failure_count() != failures)
        FAIL("program %d ran, but left the error: %s", number, ji_last_error());
    return is_hit;
}

void test_check_stored(int number) {
    for (int runs = 0; !test_hits(number); runs++)
        if (runs == 2)
            FAIL("program %d is never cached", number);
}

static char logged[4096];

static void keep_log(JI_UNUSED void *context, const char *text) {
    size_t used = strlen(logged);
    if (strstr(text, "cannot use the cache"))
        snprintf(logged + used, sizeof logged - used, "%s\n", text);
}

const char *test_cache_log(void) {
    static char copy[sizeof logged];
    static bool is_listening;
    if (!is_listening)
        CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), .log = keep_log}));
    is_listening = true;
    CHECK_OK(ji_settings_set(NULL, "debug", "on"));
    memcpy(copy, logged, sizeof copy);
    logged[0] = '\0';
    return copy;
}

void test_give_up_root(void) {
    CHECK(geteuid() != 0 || (setgid(TEST_NOBODY) == 0 && setuid(TEST_NOBODY) == 0));
}

struct stat test_status_of(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        FAIL("could not find %s: %m", path);
    return status;
}
