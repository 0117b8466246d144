/* Runs the registered tests, each in a process of its own, so that a crash is one failure. */
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <getopt.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "test.h"

/* None is 0 or 1, so a stray exit() under test cannot pass for a verdict. */
enum {
    PASSED = 70,
    FAILED = 71,
    SKIPPED = 72
};

enum {
    MOST_JOBS = 256,
    FOLDER_CAPACITY = 512
};

typedef struct test_case {
    char *name;
    void (*run)(const void *row);
    const void *row;
} test_case;

typedef struct job {
    pid_t process;         /* 0 while the slot is free */
    const test_case *test; /* the one that the process has reached */
    const test_case *end;  /* of those that it is to run */
    int passed;            /* before `test` */
    double start;
    char folder[FOLDER_CAPACITY];
} job;

static test_case *tests;
static int test_count;
static const char *running_folder;

static struct {
    int jobs;
    int seconds;
    int together;
    bool list;
    bool verbose;
    bool in_process;
} options = {.seconds = 120, .together = 1};

static int passed;
static int failed;
static int skipped;

static void require(bool condition, const char *what) {
    if (condition)
        return;
    perror(what);
    exit(2);
}

/* ---- What tests call */

void test_register(const char *name, void (*run)(const void *row), const void *row) {
    tests = realloc(tests, (test_count + 1) * sizeof *tests);
    require(tests != NULL, "realloc");
    tests[test_count++] = (test_case){strdup(name), run, row};
}

/* Skips the exit handlers: a test that is cut short has leaked, and that is no news. */
static _Noreturn void stop(int verdict) {
    fflush(NULL);
    _exit(verdict);
}

void test_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
    stop(FAILED);
}

void test_skip(const char *reason) {
    printf("%s\n", reason);
    stop(SKIPPED);
}

static const char *path_in(const char *folder, const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

const char *test_folder(void) {
    static char **folders; /* reachable, for the leak checker */
    static int count;
    folders = realloc(folders, (count + 1) * sizeof *folders);
    require(folders != NULL, "realloc");
    char *folder = folders[count++] = strdup(path_in(running_folder, "XXXXXX"));
    require(folder && mkdtemp(folder), "mkdtemp");
    return folder;
}

/* ---- Running one test */

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void make_folder(char *folder) {
    const char *parent = getenv("TMPDIR");
    snprintf(folder, FOLDER_CAPACITY, "%s/jitind-test-XXXXXX", parent ? parent : "/tmp");
    require(mkdtemp(folder) != NULL, folder);
    chmod(folder, 0711); /* a test may give up being root */
}

static int unlock_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)walk;
    if (kind == FTW_D || kind == FTW_DNR)
        chmod(path, 0700);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(const char *folder) {
    nftw(folder, unlock_entry, 16, FTW_PHYS);
    nftw(folder, remove_entry, 16, FTW_PHYS | FTW_DEPTH);
}

/* Each test starts with an empty cache of its own. */
static void run_test(const test_case *test, const char *folder) {
    running_folder = folder;
    setenv("XDG_CACHE_HOME", folder, 1);
    setenv("JITIND_CACHE_DIR", path_in(folder, "jitind"), 1);
    setenv("JITIND_VERIFY", "on", 0);
    test->run(test->row);
}

/* The slot is shared with the parent, which so learns how far the process got. */
static _Noreturn void run_job(job *slot) {
    for (;; slot->test++) {
        slot->start = now();
        alarm(options.seconds);
        run_test(slot->test, slot->folder);
        if (slot->test + 1 == slot->end)
            exit(PASSED);
        slot->passed++;
        if (options.verbose)
            printf("ok   %s (%.2f s)\n", slot->test->name, now() - slot->start);
    }
}

static void start_job(job *slot, const test_case *test, const test_case *end) {
    *slot = (job){.test = test, .end = end};
    make_folder(slot->folder);
    fflush(NULL);
    pid_t process = fork();
    require(process >= 0, "fork");
    if (process) {
        slot->process = process;
        return;
    }
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int output = open(path_in(slot->folder, "output"), O_WRONLY | O_CREAT | O_APPEND, 0600);
    require(output >= 0, "open");
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    close(output);
    run_job(slot);
}

static void show_output(const job *slot) {
    FILE *output = fopen(path_in(slot->folder, "output"), "r");
    if (!output)
        return;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, output) > 0)
        printf("    %s%s", line, strchr(line, '\n') ? "" : "\n");
    free(line);
    fclose(output);
}

static void report(const job *slot, int status) {
    int verdict = WIFEXITED(status) ? WEXITSTATUS(status) : FAILED;
    passed += slot->passed;
    ++*(verdict == PASSED ? &passed : verdict == SKIPPED ? &skipped : &failed);
    if (verdict == PASSED && !options.verbose)
        return;
    const char *label = verdict == PASSED ? "ok  " : verdict == SKIPPED ? "skip" : "FAIL";
    printf("%s %s (%.2f s)\n", label, slot->test->name, now() - slot->start);
    show_output(slot);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        printf("    ran for more than %d s\n", options.seconds);
    else if (WIFSIGNALED(status))
        printf("    killed by a signal: %s\n", strsignal(WTERMSIG(status)));
    else if (verdict < PASSED || verdict > SKIPPED)
        printf("    exited with status %d\n", verdict);
}

/* Waits for any test to end, and starts any that its process did not reach. */
static void finish_job(job *slots) {
    siginfo_t ended = {0};
    require(waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0, "waitid");
    job *slot = slots;
    while (slot->process != ended.si_pid)
        slot++;
    kill(-slot->process, SIGKILL); /* whatever it left running; unreaped, its id is still ours */
    int status = 0;
    waitpid(slot->process, &status, 0);
    report(slot, status);
    remove_folder(slot->folder);
    slot->process = 0;
    if (slot->test + 1 < slot->end)
        start_job(slot, slot->test + 1, slot->end);
}

/* ---- Running them all */

static void run_in_children(void) {
    job *slots = mmap(NULL, MOST_JOBS * sizeof *slots, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(slots != MAP_FAILED, "mmap");
    for (int next = 0; passed + failed + skipped < test_count; finish_job(slots)) {
        for (job *slot = slots; slot < slots + options.jobs && next < test_count; slot++) {
            if (slot->process)
                continue;
            int end = next + options.together < test_count ? next + options.together : test_count;
            start_job(slot, &tests[next], &tests[end]);
            next = end;
        }
    }
}

static void run_in_process(void) {
    static char folder[FOLDER_CAPACITY];
    for (; passed < test_count; passed++) {
        make_folder(folder);
        run_test(&tests[passed], folder);
        remove_folder(folder);
    }
}

static int compare_names(const void *a, const void *b) {
    return strverscmp(((const test_case *)a)->name, ((const test_case *)b)->name);
}

static bool is_chosen(const char *name, int count, char **patterns) {
    for (int i = 0; i < count; i++)
        if (strstr(name, patterns[i]) || fnmatch(patterns[i], name, 0) == 0)
            return true;
    return count == 0;
}

static void choose_tests(int count, char **patterns) {
    int kept = 0;
    for (int i = 0; i < test_count; i++) {
        if (is_chosen(tests[i].name, count, patterns))
            tests[kept++] = tests[i];
        else
            free(tests[i].name);
    }
    test_count = kept;
    if (test_count == 0) {
        fprintf(stderr, "no test matches\n");
        exit(2);
    }
    qsort(tests, test_count, sizeof *tests, compare_names);
}

static _Noreturn void usage(const char *program) {
    fprintf(stderr,
            "usage: %s [options] [part of a name, or a glob]...\n"
            "  --list       print the names and run nothing\n"
            "  --verbose    show passing tests too, with their output\n"
            "  --jobs N     tests at once; by default one for each core\n"
            "  --timeout N  seconds for each test; 0 for no limit\n"
            "  --together N tests in turn in each process, which must be able to share one\n"
            "  --no-fork    run in this process, for a debugger\n",
            program);
    exit(2);
}

static void read_options(int count, char **words) {
    static const struct option known[] = {
        {"list", no_argument, NULL, 'l'},
        {"verbose", no_argument, NULL, 'v'},
        {"jobs", required_argument, NULL, 'j'},
        {"timeout", required_argument, NULL, 't'},
        {"no-fork", no_argument, NULL, 'n'},
        {"together", required_argument, NULL, 'g'},
        {0},
    };
    cpu_set_t cores;
    options.jobs = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    for (int letter; (letter = getopt_long(count, words, "lvj:t:n", known, NULL)) != -1;) {
        if (letter == 'l')
            options.list = true;
        else if (letter == 'v')
            options.verbose = true;
        else if (letter == 'n')
            options.in_process = true;
        else if (letter == 'j')
            options.jobs = (int)strtol(optarg, NULL, 10);
        else if (letter == 'g')
            options.together = (int)strtol(optarg, NULL, 10);
        else if (letter == 't')
            options.seconds = (int)strtol(optarg, NULL, 10);
        else
            usage(words[0]);
    }
    if (options.jobs < 1 || options.together < 1 || options.seconds < 0)
        usage(words[0]);
    if (options.jobs > MOST_JOBS)
        options.jobs = MOST_JOBS;
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    read_options(count, words);
    choose_tests(count - optind, words + optind);
    if (options.list) {
        for (int i = 0; i < test_count; i++)
            puts(tests[i].name);
        return 0;
    }
    if (options.in_process)
        run_in_process();
    else
        run_in_children();
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed != 0;
}
