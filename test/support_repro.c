/* Making runs fail, and finding the repros that they leave. */
#include "support_repro.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "support_device.h"

const char *test_watch(const char *level) {
    const char *parent = test_path(test_folder(), "the \"repros\" é");
    CHECK_OK(ji_settings_set(NULL, "repro", level));
    CHECK_OK(ji_settings_set(NULL, "repro_dir", parent));
    return parent;
}

const char *test_only_repro(const char *parent) {
    CHECK_EQUAL(test_count_entries(parent), 1);
    DIR *listing = opendir(parent);
    CHECK(listing);
    const char *folder = NULL;
    for (const struct dirent *entry; (entry = readdir(listing));)
        folder = entry->d_name[0] == '.' ? folder : test_path(parent, entry->d_name);
    closedir(listing);
    CHECK(folder);
    return folder;
}

ji_graph *test_sandwich(bool has_relu) {
    ji_graph *g = ji_graph_new();
    ji_value x = ji_sin(g, ji_sin(g, ji_sin(g, ji_input(g, "x", JI_F32, "20, 20"))));
    ji_output(g, "y", ji_cos(g, ji_cos(g, ji_cos(g, has_relu ? ji_relu(g, x) : x))));
    return g;
}

ji_status test_run_once(ji_graph *g, ji_tensor *const *inputs) {
    ji_program *program = test_compile(g);
    CHECK(program);
    ji_tensor *y = NULL;
    ji_status status = test_run(program, ji_program_input_count(program), inputs, 1, &y);
    CHECK_EQUAL(y != NULL, status == JI_OK);
    ji_tensor_free(y);
    ji_program_free(program);
    ji_graph_free(g);
    return status;
}

ji_status test_run_sandwich(bool has_relu) {
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(20, 20));
    ji_status status = test_run_once(test_sandwich(has_relu), &x);
    ji_tensor_free(x);
    return status;
}

/* A sanitizer would turn the signal into an exit, here and in what this process starts. */
int test_signal_of(void (*body)(int argument), int argument) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    setenv("ASAN_OPTIONS", "handle_segv=0", 1);
    int status = 0;
    int process = test_fork(body, argument);
    CHECK_EQUAL(waitpid(process, &status, 0), process);
    CHECK(status == 0 || WIFSIGNALED(status));
    return status ? WTERMSIG(status) : 0;
}

const char *test_file_in(const char *folder, const char *name) {
    static char *text;
    free(text);
    text = test_read_file(test_path(folder, name), NULL);
    return text;
}
