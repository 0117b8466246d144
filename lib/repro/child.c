/* Replaying a repro in a child process, where a crash or a hang can be watched.
 *
 * The child writes to a pipe: a byte for each ji_replay_step that it reaches, then REPORT, a status
 * and a message. A report that comes before any step says why the run could not be set up. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "repro/repro.h"
#include "settings/settings_table.h"
#include "system/floats.h"

enum {
    PIPE_TO_PARENT = 3,
    REPORT = '=',
    MOST_WORDS = 256,
    SET_UP_SECONDS = 120 /* to read the folder and open the device */
};

/* ---- The child */

static void tell_parent(ji_replay_step step) {
    ji_write_all(PIPE_TO_PARENT, "the pipe to the parent", &(char){(char)step}, 1);
}

ji_status ji_repro_serve(ji_repro *repro) {
    ji_failure outcome;
    ji_set_failure_of_run(&outcome, ji_last_status());
    if (fcntl(PIPE_TO_PARENT, F_SETFD, FD_CLOEXEC) != 0) {
        ji_repro_free(repro);
        return ji_fail(JI_ERROR_ARGUMENT, "this process was not started to replay a repro");
    }

    /* A minifier's children crash by the dozen, and one that hangs must not outlive it. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (repro) {
        repro->settings.repro = JI_REPRO_OFF;
        ji_settings_adopt(NULL, &repro->settings, UINT64_MAX);
        if (ji_replay_here(repro, tell_parent))
            outcome = repro->replayed;
        else
            ji_set_failure_of_run(&outcome, ji_last_status());
        ji_repro_free(repro);
    }
    char report[2 + sizeof outcome.message] = {REPORT, (char)outcome.status};
    char *end = stpcpy(report + 2, outcome.message);
    return ji_write_all(PIPE_TO_PARENT, "the pipe to the parent", report, (size_t)(end - report));
}

/* ---- The parent */

typedef struct child {
    pid_t process;
    int pipe;
    bool timed_out;
    int ending; /* from waitpid */
    size_t length;
    char said[4 + JI_ERROR_CAPACITY];
} child;

ji_status ji_read_replay_spec(ji_replay_spec *spec, const ji_replay_spec *given) {
    if (JI_READ_STRUCT(spec, given, ji_replay_spec, context) != JI_OK)
        return ji_last_status();
    bool has_words = spec->words && spec->word_count > 0 && spec->word_count <= MOST_WORDS;
    for (int32_t i = 0; has_words && i < spec->word_count; i++)
        has_words = spec->words[i] != NULL;
    if (!has_words)
        return ji_fail(JI_ERROR_ARGUMENT, "the command for a replay needs 1 to %d words",
                       MOST_WORDS);
    if (!(spec->seconds > 0))
        return ji_fail(JI_ERROR_ARGUMENT, "the time limit of a replay must be above zero");
    return JI_OK;
}

/* Returns an errno. */
static int spawn(child *c, const ji_replay_spec *spec, const char *folder, int pipe) {
    const char *words[MOST_WORDS + 2] = {0};
    memcpy(words, spec->words, spec->word_count * sizeof *words);
    words[spec->word_count] = folder;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int error = posix_spawn_file_actions_adddup2(&files, pipe, PIPE_TO_PARENT);
    if (!error)
        error = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error && spec->quiet)
        error = posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!error) /* the parent's own output may be for a program to read */
        error = posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(&c->process, words[0], &files, NULL, (char **)words, environ);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static ji_status start(child *c, const ji_replay_spec *spec, const char *folder) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return ji_fail_io("make a pipe to", spec->words[0]);
    int error = spawn(c, spec, folder, ends[1]);
    close(ends[1]);
    c->pipe = ends[0];
    if (!error)
        return JI_OK;
    close(ends[0]);
    errno = error;
    return ji_fail_io("start", spec->words[0]);
}

static bool has_reached(const child *c, ji_replay_step step) {
    return c->said[0] == JI_REPLAY_STARTS && c->said[step == JI_REPLAY_HAS_RUN] == (char)step;
}

static double now(void) {
    return (double)ji_clock_ns() * 1e-9;
}

/* The limit is for the run alone. The reference that may follow is slow, but always ends. */
static void listen_to(child *c, double seconds) {
    double deadline = now() + fmax(seconds, SET_UP_SECONDS);
    for (;;) {
        double left = deadline - now();
        bool has_run = has_reached(c, JI_REPLAY_HAS_RUN);
        int milliseconds = has_run ? -1 : (int)ceil(fmin(fmax(left, 0), 3600) * 1000);
        int ready = poll(&(struct pollfd){.fd = c->pipe, .events = POLLIN}, 1, milliseconds);
        c->timed_out = ready == 0 && left <= 0;
        if (c->timed_out || (ready < 0 && errno != EINTR))
            break;
        if (ready <= 0)
            continue;
        ssize_t got = read(c->pipe, c->said + c->length, sizeof c->said - 1 - c->length);
        if (got == 0)
            return;
        if (got < 0 && errno != EINTR)
            break;
        deadline = c->length == 0 && got > 0 ? now() + seconds : deadline;
        c->length += (size_t)JI_MAX(got, 0);
    }
    kill(c->process, SIGKILL);
}

static ji_status wait_for(child *c, const char *name) {
    close(c->pipe);
    while (waitpid(c->process, &c->ending, 0) < 0)
        if (errno != EINTR)
            return ji_fail_io("wait for", name);
    return JI_OK;
}

static void describe_ending(const child *c, double seconds, ji_failure *failure) {
    const char *report = c->said + has_reached(c, JI_REPLAY_STARTS);
    report += has_reached(c, JI_REPLAY_HAS_RUN);
    if (c->timed_out) {
        ji_set_failure(failure, JI_FAILURE_HANG, JI_OK, "the time limit of %g seconds passed",
                       c->length ? seconds : fmax(seconds, SET_UP_SECONDS));
    } else if (WIFSIGNALED(c->ending)) {
        int number = WTERMSIG(c->ending);
        ji_set_failure(failure, JI_FAILURE_CRASH, JI_OK, "signal %d (%s) ended the process", number,
                       strsignal(number));
        failure->signal = number;
    } else if (*report != REPORT) {
        ji_set_failure(failure, JI_FAILURE_CRASH, JI_OK, "the process exited with status %d",
                       WEXITSTATUS(c->ending));
    } else {
        ji_set_failure_of_run(failure, ji_set_error((ji_status)(uint8_t)report[1], report + 2));
    }
}

static const ji_failure *replay_in_child(ji_repro *repro, const ji_replay_spec *given) {
    ji_replay_spec spec;
    child c = {0};
    if (ji_read_replay_spec(&spec, given) != JI_OK || start(&c, &spec, repro->folder) != JI_OK)
        return NULL;
    listen_to(&c, spec.seconds);
    if (wait_for(&c, spec.words[0]) != JI_OK)
        return NULL;
    ji_failure ending;
    describe_ending(&c, spec.seconds, &ending);
    if (!has_reached(&c, JI_REPLAY_STARTS)) {
        ji_fail(ending.status ? ending.status : JI_ERROR_CALLBACK,
                "the replay could not be set up: %s", ending.message);
        return NULL;
    }
    repro->replayed = ending;
    return &repro->replayed;
}

const ji_failure *ji_repro_run_in_child(ji_repro *repro, const ji_replay_spec *spec) {
    if (!repro) {
        ji_fail(JI_ERROR_ARGUMENT, "the repro is NULL");
        return NULL;
    }
    ji_floats hosts = ji_floats_enter();
    const ji_failure *failure = replay_in_child(repro, spec);
    ji_floats_leave(hosts);
    return failure;
}
