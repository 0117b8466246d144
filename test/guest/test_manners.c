/* Each scene in hosts with their own locale, float mode and signals, and under a strict kernel. */
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support_repro.h"
#include "scenes.h"

/* ---- Locales */

static void define_locale(JI_UNUSED int argument) {
    static const char map[] =
        "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U002C> \\x2c\nEND CHARMAP\n";
    static const char source[] = "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\n"
                                 "grouping -1\nEND LC_NUMERIC\n";
    test_write_file("map", map, strlen(map));
    test_write_file("source", source, strlen(source));
    execlp("localedef", "localedef", "--quiet", "-c", "-f", "./map", "-i", "./source", "./comma",
           NULL);
}

static locale_t make_comma_locale(void) {
    const char *folder = test_folder();
    CHECK(chdir(folder) == 0);
    waitpid(test_fork(define_locale, 0), NULL, 0); /* it complains of the missing categories */
    setenv("LOCPATH", folder, 1);
    locale_t comma = newlocale(LC_NUMERIC_MASK, "comma", (locale_t)0);
    if (!comma)
        test_skip("localedef could not make a locale");
    return comma;
}

static void perform_with_a_comma(test_play *p) {
    locale_t before = uselocale((locale_t)0);
    test_perform(p);
    CHECK(uselocale((locale_t)0) == before && strtod("2,5", NULL) == 2.5);
}

/* ---- Floats */

#ifdef __x86_64__
#include <xmmintrin.h>
#define GET_CONTROL() _mm_getcsr()
#define SET_CONTROL(bits) _mm_setcsr(bits)
#define FLUSHING 0x8040 /* FTZ and DAZ */
#else
#define GET_CONTROL() __builtin_aarch64_get_fpcr()
#define SET_CONTROL(bits) __builtin_aarch64_set_fpcr(bits)
#define FLUSHING (1 << 24)
#endif

typedef struct float_mode {
    int rounding;
    int traps;
    int raised;
    unsigned flushing;
} float_mode;

static const float_mode float_modes[] = {
    {FE_UPWARD, FE_ALL_EXCEPT, 0, FLUSHING},
    {FE_TONEAREST, 0, 0, 0},
    {FE_DOWNWARD, FE_INVALID, FE_OVERFLOW | FE_INEXACT, 0},
    {FE_TOWARDZERO, 0, FE_ALL_EXCEPT, FLUSHING},
};

/* Returns what check_mode will need. Many ARM cores cannot trap, and then the request is ignored.
 */
static unsigned enter_mode(float_mode mode) {
    fesetenv(FE_DFL_ENV);
    feraiseexcept(mode.raised);
    fesetround(mode.rounding);
    feenableexcept(mode.traps);
    SET_CONTROL(GET_CONTROL() | mode.flushing);
    return GET_CONTROL();
}

static void check_mode(float_mode mode, unsigned control) {
    CHECK_EQUAL(GET_CONTROL(), control);
    CHECK_EQUAL(fetestexcept(FE_ALL_EXCEPT), mode.raised);
    CHECK_EQUAL(fegetround(), mode.rounding);
#ifdef __x86_64__
    CHECK_EQUAL(fegetexcept(), mode.traps);
#endif
    fesetenv(FE_DFL_ENV);
}

static void perform_in_mode(test_play *p, float_mode mode, void (*perform)(test_play *p)) {
    unsigned control = enter_mode(mode);
    perform(p);
    check_mode(mode, control);
}

typedef struct hosts_task {
    void (*run)(void *argument, int32_t index);
    void *argument;
    int32_t index;
} hosts_task;

static void *run_in_odd_mode(void *context) {
    const hosts_task *task = context;
    unsigned control = enter_mode(float_modes[0]);
    task->run(task->argument, task->index);
    check_mode(float_modes[0], control);
    return NULL;
}

static void use_odd_threads(void *launches, int32_t count, void (*run)(void *, int32_t),
                            void *argument) {
    ++*(int *)launches;
    for (int32_t i = 0; i < count; i++) {
        pthread_t thread;
        hosts_task task = {run, argument, i};
        CHECK(!pthread_create(&thread, NULL, run_in_odd_mode, &task));
        pthread_join(thread, NULL);
    }
}

TEST(floats_ignore_the_mode_of_the_hosts_threads) {
    const test_scene *scene = test_scenes;
    while (strcmp(scene->name, "pool") != 0)
        scene++;
    test_play *p = test_rehearse(scene);
    int launches = 0;
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), &launches, .parallel_for = use_odd_threads}));
    test_perform(p);
    CHECK(launches > 0);
    test_play_free(p);
}

static ji_status copy_and_round_up(JI_UNUSED void *context, const ji_extern_call *call) {
    CHECK_EQUAL(fegetround(), FE_TONEAREST);
    fesetround(FE_UPWARD);
    return ji_tensor_copy(call->outputs[0], call->inputs[0], NULL);
}

TEST(floats_ignore_the_mode_that_a_callback_leaves) {
    ji_graph *g = ji_graph_new();
    ji_value call = ji_extern(g, "copy", JI_VALUES(ji_input(g, "x", JI_F32, "1")));
    ji_output(g, "y", ji_add(g, ji_extern_result(g, call, JI_F32, JI_LIST(1)), ji_int(g, 1)));
    ji_program *program = ji_compile(g);
    CHECK_OK(ji_program_bind_extern(program, "copy", copy_and_round_up, NULL));
    ji_tensor *tensors[2] = {test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(1e-30))};
    unsigned control = enter_mode(float_modes[2]);
    CHECK_OK(ji_run(program, 1, tensors, 1, tensors + 1));
    check_mode(float_modes[2], control);
    CHECK(test_get(tensors[1], 0) == 1);
    test_free_tensors(2, tensors);
    ji_program_free(program);
    ji_graph_free(g);
}

/* ---- Signals */

typedef struct signal_state {
    struct sigaction actions[NSIG];
    sigset_t mask;
    stack_t stack;
} signal_state;

static void on_signal(JI_UNUSED int number, JI_UNUSED siginfo_t *facts, JI_UNUSED void *context) {
}

static signal_state read_signals(void) {
    signal_state state = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &state.actions[number]);
    pthread_sigmask(SIG_SETMASK, NULL, &state.mask);
    sigaltstack(NULL, &state.stack);
    return state;
}

/* None has SA_RESTART, and a timer keeps interrupting. */
static signal_state set_up_signals(void) {
    static const int handled[] = {SIGINT, SIGTERM, SIGCHLD, SIGPIPE, SIGUSR1, SIGXFSZ};
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    for (int32_t i = 0; i < JI_COUNT(handled); i++)
        CHECK(sigaction(handled[i], &action, NULL) == 0);
    sigaddset(&action.sa_mask, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000}}, NULL) == 0);
    return read_signals();
}

static void check_signals(const signal_state *before) {
    signal_state now = read_signals();
    for (int number = 1; number < NSIG; number++) {
        const struct sigaction *action = &before->actions[number];
        if (now.actions[number].sa_handler != action->sa_handler ||
            now.actions[number].sa_flags != action->sa_flags ||
            sigismember(&now.mask, number) != sigismember(&before->mask, number))
            FAIL("the handling of signal %d has changed", number);
    }
    CHECK(now.stack.ss_sp == before->stack.ss_sp);
}

/* ---- System calls. The kernel ends the process with SIGSYS at the first that breaks a rule. */

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

static void forbid(int call, int argument, unsigned mask, unsigned value) {
    struct sock_filter rule[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
        LOAD(args[argument]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){JI_COUNT(rule), rule}) != 0)
        test_skip("this kernel has no seccomp filters");
}

/* This also stops the loader from making stacks executable for a library that asks it to. */
static void forbid_writable_code(void) {
    const unsigned both = PROT_WRITE | PROT_EXEC;
    forbid(SYS_mmap, 2, both, both);
    forbid(SYS_mprotect, 2, both, both);
    forbid(SYS_pkey_mprotect, 2, both, both);
}

static void forbid_inherited_descriptors(void) {
    forbid(SYS_openat, 2, O_CLOEXEC, 0);
    forbid(SYS_memfd_create, 1, MFD_CLOEXEC, 0);
    forbid(SYS_pipe2, 1, O_CLOEXEC, 0);
    forbid(SYS_fcntl, 1, ~0U, F_DUPFD);
    forbid(SYS_dup, 0, 0, 0);
}

static void map_writable_code(JI_UNUSED int argument) {
    (void)!mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void open_for_children(JI_UNUSED int argument) {
    close(open("/dev/null", O_RDONLY));
}

TEST(manners_are_enforced_by_the_kernel) {
    forbid_writable_code();
    forbid_inherited_descriptors();
    CHECK_EQUAL(test_signal_of(map_writable_code, 0), SIGSYS);
    CHECK_EQUAL(test_signal_of(open_for_children, 0), SIGSYS);
}

/* ---- All together, as a compiler is slow to run. A quick scene also meets each oddity alone. */

static void mind_manners(const void *row) {
    const test_scene *scene = row;
    locale_t comma = make_comma_locale();
    forbid_writable_code();
    signal_state signals = set_up_signals();
    int descriptors = test_count_entries("/proc/self/fd");
    test_play *p = test_rehearse(scene);
    if (!scene->is_slow) /* a compiler would inherit the rule */
        forbid_inherited_descriptors();

    CHECK(setlocale(LC_NUMERIC, "comma"));
    perform_in_mode(p, float_modes[0], perform_with_a_comma);
    setlocale(LC_NUMERIC, "C");
    if (!scene->is_slow || test_is_full()) {
        uselocale(comma);
        perform_with_a_comma(p);
        uselocale(LC_GLOBAL_LOCALE);
        for (int32_t i = 1; i < JI_COUNT(float_modes); i++)
            perform_in_mode(p, float_modes[i], test_perform);
    }
    freelocale(comma);
    test_play_free(p);

    check_signals(&signals);
    CHECK_EQUAL(test_count_entries("/proc/self/fd"), descriptors);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

TEST_TABLE(manners) {
    test_register_scenes("manners", mind_manners, true);
}
