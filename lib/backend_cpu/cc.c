/* Finds a C compiler, and runs it in a private folder. */
#include "backend_cpu/cc.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "cache/cache.h"
#include "embedded.h"
#include "runtime/pool.h"

/* ---- Finding the compiler */

/* stat follows links, so pointing `cc` at another compiler shows as well as an upgrade does. */
static bool try_compiler(ji_cc *cc, const char *path) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || access(path, X_OK) != 0)
        return false;
    path = ji_absolute_path(&cc->arena, path); /* a script's interpreter takes -x for an option */
    cc->compiler = path;
    cc->identity =
        ji_format(&cc->arena, "%016" PRIx64 " %jx %jx.%lx", ji_hash64(path, strlen(path)),
                  (uintmax_t)file.st_size, (uintmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    return true;
}

static bool search_path(ji_cc *cc, const char *name) {
    const char *folders = getenv("PATH");
    for (folders = folders ? folders : "/usr/bin:/bin"; *folders; folders += *folders == ':') {
        int length = (int)strcspn(folders, ":");
        if (length && try_compiler(cc, ji_format(&cc->arena, "%.*s/%s", length, folders, name)))
            return true;
        folders += length;
    }
    return false;
}

void ji_cc_find(ji_cc *cc, const char *name, const char *advice) {
    bool is_path = strchr(name, '/') != NULL;
    if (!(is_path ? try_compiler(cc, name) : search_path(cc, name)))
        ji_throw(&cc->arena, JI_ERROR_COMPILE, "the C compiler '%s' is not %s: %s", name,
                 is_path ? "an executable file" : "on PATH", advice);
}

/* ---- The private folder */

static _Noreturn void throw_io(ji_cc *cc, const char *action, const char *name) {
    ji_fail_io(action, name);
    ji_rethrow(&cc->arena);
}

const char *ji_cc_path(ji_cc *cc, const char *name) {
    return ji_format(&cc->arena, "%s/%s", cc->folder, name);
}

const char *ji_cc_write(ji_cc *cc, const char *name, const void *data, size_t bytes) {
    char *path = (char *)ji_cc_path(cc, name);
    for (char *slash = path + strlen(cc->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        throw_io(cc, "create", path);
    ji_status status = ji_write_all(file, path, data, bytes);
    close(file);
    if (status != JI_OK)
        ji_rethrow(&cc->arena);
    return path;
}

typedef struct reading {
    ji_arena *arena;
    ji_mapping file;
    ji_mapping copy;
} reading;

static void copy_mapping(void *context) {
    reading *r = context;
    r->copy = (ji_mapping){ji_arena_copy(r->arena, r->file.data, r->file.bytes, 1), r->file.bytes};
}

ji_mapping ji_cc_read(ji_cc *cc, const char *path) {
    reading r = {.arena = &cc->arena};
    ji_status status = ji_mapping_open(path, &r.file);
    if (status == JI_OK)
        status = ji_try(&cc->arena, copy_mapping, &r);
    ji_mapping_close(r.file);
    if (status != JI_OK)
        ji_rethrow(&cc->arena);
    return r.copy;
}

/* Sources that stay go in the cache's folder, to last as long as the code that is cached. */
static const char *choose_parent(ji_cc *cc, const ji_settings *settings) {
    char cache[PATH_MAX];
    if (cc->keeps_sources && settings->cache && ji_cache_folder(settings, cache)) {
        const char *sources = ji_format(&cc->arena, "%s/" JI_CACHE_SOURCES, cache);
        mkdir(sources, 0700);
        if (access(sources, W_OK) == 0)
            return sources;
    }
    const char *temporary = secure_getenv("TMPDIR");
    return temporary && temporary[0] == '/' ? temporary : "/tmp";
}

void ji_cc_open(ji_cc *cc, const ji_settings *settings) {
    cc->keeps_sources = settings->debug_symbol;
    const char *parent = choose_parent(cc, settings);
    cc->folder = mkdtemp((char *)ji_format(&cc->arena, "%s/jitind-XXXXXX", parent));
    if (!cc->folder)
        throw_io(cc, "make a folder in", parent);
    for (const ji_embedded_file *file = ji_tile_sources; file->name; file++)
        ji_cc_write(cc, file->name, file->text, strlen(file->text));
}

static int remove_entry(const char *path, JI_UNUSED const struct stat *status, JI_UNUSED int kind,
                        JI_UNUSED struct FTW *walk) {
    remove(path);
    return 0;
}

static int remove_product(const char *path, JI_UNUSED const struct stat *status, int kind,
                          struct FTW *walk) {
    const char *suffix = strrchr(path, '.');
    if (kind == FTW_F && walk->level == 1 && !(suffix && strcmp(suffix, ".c") == 0))
        remove(path);
    return 0;
}

ji_status ji_cc_close(ji_cc *cc, ji_status status) {
    if (cc->folder)
        nftw(cc->folder, cc->keeps_sources && status == JI_OK ? remove_product : remove_entry, 8,
             FTW_DEPTH | FTW_PHYS);
    ji_arena_free(&cc->arena);
    return status;
}

/* ---- Commands */

void ji_cc_add_path(ji_cc *cc, ji_cc_command *command, const char *path) {
    JI_PUSH(&cc->arena, command->words, path);
}

void ji_cc_add_flags(ji_cc *cc, ji_cc_command *command, const char *flags) {
    while (*(flags += strspn(flags, " "))) {
        int length = (int)strcspn(flags, " ");
        ji_cc_add_path(cc, command, ji_format(&cc->arena, "%.*s", length, flags));
        flags += length;
    }
}

ji_cc_command ji_cc_start(ji_cc *cc, const char *output) {
    ji_cc_command command = {.output = ji_cc_path(cc, output)};
    command.log = ji_cc_write(cc, ji_format(&cc->arena, "%s.log", output), "", 0);
    const char *words[] = {cc->compiler, "-o", command.output, "-I", cc->folder};
    for (int32_t i = 0; i < JI_COUNT(words); i++)
        ji_cc_add_path(cc, &command, words[i]);
    return command;
}

/* The Makefile builds the tile routines with the same. */
#define AVX2_FLAGS "-mavx2 -mfma -mf16c -mbmi2"
#define AVX512_FLAGS AVX2_FLAGS " -mavx512f -mavx512vl -mavx512bw -mavx512dq"

const char *ji_cc_isa_flags(ji_isa isa) {
    return isa == JI_ISA_AVX512 ? "-DJI_ISA=avx512 " AVX512_FLAGS
           : isa == JI_ISA_AVX2 ? "-DJI_ISA=avx2 " AVX2_FLAGS
                                : "-DJI_ISA=baseline";
}

/* ---- Running them */

/* Starts a command with no input, its output in `log` and no signal blocked or ignored. Returns
 * an errno. */
static int spawn(const char **command, const char *log, pid_t *process) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&files);
    int error = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error)
        error = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log, O_WRONLY, 0);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    if (!error)
        error = posix_spawn(process, command[0], &files, &attributes, (char **)command, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* A host that ignores SIGCHLD, or reaps every child, leaves no status to read. That gives 0 here,
 * and then the output file tells. */
static int wait_for(pid_t process) {
    int status = 0;
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

static ji_status start(const ji_cc *cc, ji_cc_command *command) {
    errno = spawn(command->words.items, command->log, &command->process);
    if (errno)
        return ji_fail(JI_ERROR_COMPILE, "could not start '%s': %m", cc->compiler);
    return JI_OK;
}

static ji_status finish(const ji_cc *cc, const ji_cc_command *command) {
    int status = wait_for(command->process);
    if (status == 0 && access(command->output, F_OK) == 0)
        return JI_OK;
    char ending[32] = "";
    if (WIFSIGNALED(status))
        snprintf(ending, sizeof ending, " (signal %d)", WTERMSIG(status));
    else if (status)
        snprintf(ending, sizeof ending, " (exit status %d)", WEXITSTATUS(status));
    ji_mapping text;
    ji_mapping_open(command->log, &text);
    ji_fail(JI_ERROR_COMPILE, "'%s' could not compile generated code%s: %.*s", cc->compiler, ending,
            text.data ? (int)JI_MIN(text.bytes, JI_ERROR_CAPACITY) : JI_ERROR_CAPACITY,
            text.data ? text.data : "it wrote nothing");
    ji_mapping_close(text);
    return JI_ERROR_COMPILE;
}

/* Commands end in order, since waiting for any child would take the host's own. */
void ji_cc_run(ji_cc *cc, ji_cc_command *commands, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        ji_cc_add_path(cc, &commands[i], NULL);
    int32_t most = count > 1 ? ji_usable_threads() + 1 : 1;
    int32_t started = 0;
    int32_t finished = 0;
    ji_status status = JI_OK;
    while (status == JI_OK && finished < count) {
        if (started < count && started - finished < most) {
            status = start(cc, &commands[started]);
            started += status == JI_OK;
        } else {
            status = finish(cc, &commands[finished++]);
        }
    }
    while (finished < started)
        wait_for(commands[finished++].process);
    if (status != JI_OK)
        ji_rethrow(&cc->arena);
}
