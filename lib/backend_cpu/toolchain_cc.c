/* Compiles generated C with the host's compiler, and loads the shared object that results. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend_cpu/toolchain.h"
#include "descriptor.h"
#include "embedded.h"
#include "hash.h"

/* The Makefile builds the tile routines with the same. */
#define AVX2_FLAGS "-mavx2", "-mfma", "-mf16c", "-mbmi2"
#define AVX512_FLAGS AVX2_FLAGS, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"

static const char *const isa_flags[][10] = {
    [JI_ISA_AUTO] = {"-DJI_ISA=baseline"},
    [JI_ISA_BASELINE] = {"-DJI_ISA=baseline"},
    [JI_ISA_AVX2] = {"-DJI_ISA=avx2", AVX2_FLAGS},
    [JI_ISA_AVX512] = {"-DJI_ISA=avx512", AVX512_FLAGS},
};

/* Tiles of different types share one scratch buffer, hence no strict aliasing. */
static const char *const common_flags[] = {
    "-std=gnu11",
    "-O2",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fPIC",
    "-shared",
    "-w",
    "-DJI_CC",
    "-lm",
    "-Wl,-Bsymbolic,-z,noexecstack",
};

typedef struct cc_job {
    ji_arena arena;
    const ji_settings *settings;
    ji_isa isa;
    const char *source;
    const char *compiler; /* its path */
    struct stat compiler_status;
    char *folder;
    ji_mapping binary;
} cc_job;

/* ---- Finding the compiler */

static bool try_compiler(cc_job *job, const char *path) {
    job->compiler = path;
    return stat(path, &job->compiler_status) == 0 && S_ISREG(job->compiler_status.st_mode) &&
           access(path, X_OK) == 0;
}

static bool search_path(cc_job *job, const char *name) {
    const char *folders = getenv("PATH");
    for (folders = folders ? folders : "/usr/bin:/bin"; *folders; folders += *folders == ':') {
        int length = (int)strcspn(folders, ":");
        if (length && try_compiler(job, ji_format(&job->arena, "%.*s/%s", length, folders, name)))
            return true;
        folders += length;
    }
    return false;
}

static void find_compiler(void *context) {
    cc_job *job = context;
    const char *name = job->settings->cc;
    bool is_path = strchr(name, '/') != NULL;
    if (!(is_path ? try_compiler(job, name) : search_path(job, name)))
        ji_throw(&job->arena, JI_ERROR_COMPILE,
                 "the C compiler '%s' is not %s: name another in the setting 'cc', or set "
                 "'compiler' to tcc, which needs none",
                 name, is_path ? "an executable file" : "on PATH");
}

/* stat follows links, so pointing `cc` at another compiler shows as well as an upgrade does. */
static ji_status identify(const ji_settings *settings, char *text, size_t capacity) {
    cc_job job = {.settings = settings};
    ji_status status = ji_try(&job.arena, find_compiler, &job);
    if (status == JI_OK) {
        const struct stat *file = &job.compiler_status;
        snprintf(text, capacity, "cc %016" PRIx64 " %jx %jx.%lx",
                 ji_hash64(job.compiler, strlen(job.compiler)), (uintmax_t)file->st_size,
                 (uintmax_t)file->st_mtim.tv_sec, file->st_mtim.tv_nsec);
    }
    ji_arena_free(&job.arena);
    return status;
}

/* ---- The private folder */

static _Noreturn void throw_io(cc_job *job, const char *action, const char *name) {
    ji_fail_io(action, name);
    ji_rethrow(&job->arena);
}

static char *path_of(cc_job *job, const char *name) {
    return (char *)ji_format(&job->arena, "%s/%s", job->folder, name);
}

static void make_folder(cc_job *job) {
    const char *parent = secure_getenv("TMPDIR");
    if (!parent || parent[0] != '/')
        parent = "/tmp";
    job->folder = mkdtemp((char *)ji_format(&job->arena, "%s/jitind-XXXXXX", parent));
    if (!job->folder)
        throw_io(job, "make a folder in", parent);
}

static const char *write_file(cc_job *job, const char *name, const char *text) {
    char *path = path_of(job, name);
    for (char *slash = path + strlen(job->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        throw_io(job, "create", path);
    ji_status status = ji_write_all(file, path, text, strlen(text));
    close(file);
    if (status != JI_OK)
        ji_rethrow(&job->arena);
    return path;
}

static int remove_entry(const char *path, JI_UNUSED const struct stat *status, JI_UNUSED int kind,
                        JI_UNUSED struct FTW *walk) {
    remove(path);
    return 0;
}

/* ---- Running the compiler */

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

static _Noreturn void throw_diagnostics(cc_job *job, const char *log, int status) {
    const char *ending = "";
    if (WIFSIGNALED(status))
        ending = ji_format(&job->arena, " (signal %d)", WTERMSIG(status));
    else if (status)
        ending = ji_format(&job->arena, " (exit status %d)", WEXITSTATUS(status));
    ji_mapping text;
    ji_mapping_open(log, &text);
    ji_fail(JI_ERROR_COMPILE, "'%s' could not compile generated code%s: %.*s", job->compiler,
            ending, text.data ? (int)JI_MIN(text.bytes, JI_ERROR_CAPACITY) : JI_ERROR_CAPACITY,
            text.data ? text.data : "it wrote nothing");
    ji_mapping_close(text);
    ji_rethrow(&job->arena);
}

static const char **make_command(cc_job *job, const char *source, const char *output) {
    const char *own[] = {job->compiler, source, "-o", output, "-I", job->folder};
    const char **command =
        JI_NEW(&job->arena, const char *,
               JI_COUNT(own) + JI_COUNT(common_flags) + JI_COUNT(isa_flags[0]) + 1);
    void *end = mempcpy(command, own, sizeof own);
    end = mempcpy(end, common_flags, sizeof common_flags);
    memcpy(end, isa_flags[job->isa], sizeof isa_flags[0]);
    return command;
}

static void build(void *context) {
    cc_job *job = context;
    find_compiler(job);
    make_folder(job);
    for (const ji_embedded_file *header = ji_tile_headers; header->name; header++)
        write_file(job, header->name, header->text);
    const char *source = write_file(job, "kernels.c", job->source);
    const char *log = write_file(job, "log", "");
    const char *output = path_of(job, "kernels.so");

    pid_t process = 0;
    errno = spawn(make_command(job, source, output), log, &process);
    if (errno)
        ji_throw(&job->arena, JI_ERROR_COMPILE, "could not start '%s': %m", job->compiler);
    int status = wait_for(process);
    if (status != 0 || access(output, F_OK) != 0)
        throw_diagnostics(job, log, status);
    if (ji_mapping_open(output, &job->binary) != JI_OK)
        ji_rethrow(&job->arena);
}

static ji_status compile(const ji_settings *settings, ji_isa isa, const char *source,
                         ji_keep_binary *keep, void *keeper) {
    cc_job job = {.settings = settings, .isa = isa, .source = source};
    ji_status status = ji_try(&job.arena, build, &job);
    if (status == JI_OK)
        status = keep(keeper, job.binary.data, job.binary.bytes);
    ji_mapping_close(job.binary);
    if (job.folder)
        nftw(job.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    ji_arena_free(&job.arena);
    return status;
}

/* ---- Loading */

/* dlopen takes a path that it has seen for the library that it already has, and descriptors are
 * reused. So the path also spells out the file's inode number, in steps that lead nowhere. */
static void *open_library(int file, uint64_t inode) {
    char path[192];
    char *end = stpcpy(path, "/proc/self/fd/");
    for (; inode; inode >>= 1)
        end = stpcpy(end, inode & 1 ? "./" : "/");
    snprintf(end, sizeof path - (size_t)(end - path), "%d", file);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static ji_status load(const void *binary, size_t bytes, void **image) {
    *image = NULL;
    int file = ji_memory_file("jitind.so", binary, bytes);
    if (file < 0)
        return ji_last_status();
    struct stat status;
    if (fstat(file, &status) != 0)
        ji_fail_io("read", "jitind.so");
    else if (!(*image = open_library(file, status.st_ino)))
        ji_fail(JI_ERROR_COMPILE, "could not load generated code: %s", dlerror());
    close(file);
    return *image ? JI_OK : ji_last_status();
}

static void unload(void *image) {
    if (image)
        dlclose(image);
}

const ji_toolchain ji_toolchain_cc = {identify, compile, load, dlsym, unload};
