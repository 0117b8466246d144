/* Compiles and loads generated C with libtcc, in memory.
 *
 * A binary is an ELF object. Loaded, it is readable and executable and never writable, so a source
 * has no variables outside its functions. */
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <libtcc.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend_cpu/toolchain.h"
#include "base/descriptor.h"
#include "base/lock.h"
#include "codegen/formula.h"

#define OBJECT_NAME "jitind.o"

typedef struct tcc_image {
    TCCState *state; /* kept for its symbols */
    void *code;      /* NULL where libtcc owns the memory */
    size_t bytes;
} tcc_image;

/* One use of libtcc. It has global state, so there is one at a time. */
typedef struct tcc_job {
    tcc_image image;
    const char *source;
    int object;
    jmp_buf escape;
    char diagnostics[JI_ERROR_CAPACITY / 2];
} tcc_job;

JI_FORK_SAFE_LOCK(tcc)
static tcc_job *current;

static ssize_t collect(JI_UNUSED void *cookie, const char *text, size_t length) {
    size_t used = strlen(current->diagnostics);
    snprintf(current->diagnostics + used, sizeof current->diagnostics - used, "%.*s", (int)length,
             text);
    return (ssize_t)length;
}

static void collect_line(void *cookie, const char *text) {
    collect(cookie, text, strlen(text));
    collect(cookie, "\n", 1);
}

/* ---- libtcc behaves as a program does, so mk/deps.mk sends these parts of its libc here. */

/* libtcc.a is not position independent: it cannot reach libc's variables from a shared library. */
FILE *ji_tcc_stdout;
FILE *ji_tcc_stderr;
char **ji_tcc_environ;

/* It exits when it runs out of memory, though older versions recover while they compile. */
_Noreturn void ji_tcc_exit(JI_UNUSED int status) {
    longjmp(current->escape, 1);
}

/* That jump would leave its semaphore held, and our lock makes the semaphore needless. */
int ji_tcc_sem_wait(void) {
    return 0;
}

int ji_tcc_sem_post(void) {
    return 0;
}

/* The only file that it sees is the job's object. */
int ji_tcc_open(const char *path, ...) {
    if (strcmp(path, OBJECT_NAME) != 0) {
        errno = ENOENT;
        return -1;
    }
    lseek(current->object, 0, SEEK_SET);
    return fcntl(current->object, F_DUPFD_CLOEXEC, 0);
}

int ji_tcc_unlink(void) {
    return 0;
}

/* It would resolve a stray name to whatever the host process has by that name. */
void *ji_tcc_dlsym(void) {
    return NULL;
}

/* ---- Placing code. libtcc asks for pages that are writable and executable at once. */

#ifdef TCC_RELOCATE_AUTO

int ji_tcc_mprotect(void) {
    return 0;
}

static bool relocate(tcc_image *image) {
    int bytes = tcc_relocate(image->state, NULL);
    if (bytes < 0)
        return false;
    image->bytes = (size_t)JI_MAX(bytes, 1);
    void *code =
        mmap(NULL, image->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code != MAP_FAILED) {
        image->code = code;
        if (tcc_relocate(image->state, code) < 0)
            return false;
        if (mprotect(code, image->bytes, PROT_READ | PROT_EXEC) == 0)
            return true;
    }
    fprintf(ji_tcc_stderr, "no executable memory: %m\n");
    return false;
}

#else /* Since 2024 it allocates whole pages itself, and protects them once they are written. */

int ji_tcc_mprotect(void *pages, size_t bytes, int access) {
    return mprotect(pages, bytes, access & PROT_EXEC ? access & ~PROT_WRITE : access);
}

static bool relocate(tcc_image *image) {
    return tcc_relocate(image->state) >= 0;
}

#endif

/* ---- What libtcc's code calls unasked */

static float unsigned_to_float(uint64_t value) {
    return (float)value;
}

static double unsigned_to_double(uint64_t value) {
    return (double)value;
}

static uint64_t float_to_unsigned(float value) {
    return (uint64_t)value;
}

static uint64_t double_to_unsigned(double value) {
    return (uint64_t)value;
}

static const struct {
    const char *name;
    const void *address;
} helpers[] = {
    {"memset", memset},
    {"memcpy", memcpy},
    {"memmove", memmove},
    {"__floatundisf", unsigned_to_float},
    {"__floatundidf", unsigned_to_double},
    {"__fixunssfdi", float_to_unsigned},
    {"__fixunsdfdi", double_to_unsigned},
};

/* ---- Jobs */

static TCCState *new_state(tcc_job *job, int output_type) {
    TCCState *state = job->image.state = tcc_new();
    if (!state)
        ji_tcc_exit(1);
    tcc_set_error_func(state, NULL, collect_line);
    tcc_set_options(state, "-nostdlib -nostdinc"); /* the output type acts on these */
    tcc_set_output_type(state, output_type);
    return state;
}

static bool discard(tcc_job *job) {
    if (job->image.state)
        tcc_delete(job->image.state);
    if (job->image.code)
        munmap(job->image.code, job->image.bytes);
    return true;
}

static bool compile_object(tcc_job *job) {
    TCCState *state = new_state(job, TCC_OUTPUT_OBJ);
    bool done =
        tcc_compile_string(state, job->source) == 0 && tcc_output_file(state, OBJECT_NAME) == 0;
    discard(job);
    return done;
}

static bool load_object(tcc_job *job) {
    TCCState *state = new_state(job, TCC_OUTPUT_MEMORY);
    for (int32_t i = 0; i < JI_COUNT(helpers); i++)
        tcc_add_symbol(state, helpers[i].name, helpers[i].address);
    for (const ji_library_function *f = ji_formula_functions; f->name; f++)
        tcc_add_symbol(state, f->name, f->address);
    bool done = tcc_add_file(state, OBJECT_NAME) == 0 && relocate(&job->image);
    if (!done)
        discard(job);
    return done;
}

/* A state that libtcc exited from is abandoned, since freeing it is not safe. An exit while it
 * compiled also leaves its parser's globals dangling, so from then on it can only load. */
static ji_status attempt(tcc_job *job, bool (*work)(tcc_job *job)) {
    static bool parser_is_lost;
    if (job->source && parser_is_lost) {
        collect_line(NULL, "it ran out earlier, and cannot compile again in this process");
        return JI_ERROR_MEMORY;
    }
    if (!ji_tcc_stderr) {
        ji_tcc_stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = collect});
        if (!ji_tcc_stderr)
            return JI_ERROR_MEMORY;
        setvbuf(ji_tcc_stderr, NULL, _IONBF, 0);
        ji_tcc_stdout = ji_tcc_stderr;
    }
    if (setjmp(job->escape)) {
        parser_is_lost |= job->source != NULL;
        return JI_ERROR_MEMORY;
    }
    return work(job) ? JI_OK : JI_ERROR_COMPILE;
}

/* libtcc reads and folds numbers in its thread's locale and rounding mode: with a decimal comma,
 * 1.5 would silently be 1. */
static ji_status run(tcc_job *job, bool (*work)(tcc_job *job)) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return JI_ERROR_MEMORY;
    locale_t host_locale = uselocale(plain);
    fenv_t host_flags;
    fegetenv(&host_flags);
    fesetenv(FE_DFL_ENV);

    lock_tcc();
    current = job;
    ji_status status = attempt(job, work);
    current = NULL;
    unlock_tcc();

    fesetenv(&host_flags);
    freelocale(uselocale(host_locale));
    return status;
}

/* Where a #line directive starts the file whose name ends here in the diagnostics. */
static const char *start_of_file(const tcc_job *job, const char *end) {
    const char *name = end;
    while (name > job->diagnostics && name[-1] != '\n')
        name--;
    char directive[128];
    snprintf(directive, sizeof directive, "#line 1 \"%.*s\"\n", (int)(end - name), name);
    const char *found = strstr(job->source, directive);
    return found ? found + strlen(directive) : job->source;
}

/* The line of the source that the first error points at, or "". */
static const char *blamed_line(const tcc_job *job) {
    const char *place = strstr(job->diagnostics, ": error");
    if (!place || !job->source)
        return "";
    while (place > job->diagnostics && place[-1] != ':')
        place--;
    long number = strtol(place, NULL, 10);
    const char *line = number > 0 ? start_of_file(job, place - 1) : "";
    for (; number > 1 && *line; line++)
        number -= *line == '\n';
    return line;
}

static ji_status run_or_explain(tcc_job *job, bool (*work)(tcc_job *job), const char *action) {
    ji_status status = run(job, work);
    if (status == JI_OK)
        return JI_OK;
    const char *line = blamed_line(job);
    return ji_fail(status, "libtcc %s %s generated code: %s%.*s",
                   status == JI_ERROR_MEMORY ? "had no memory to" : "could not", action,
                   job->diagnostics, (int)strcspn(line, "\n"), line);
}

/* ---- The toolchain */

/* libtcc is linked in, so the library's build id covers its version. */
static ji_status identify(JI_UNUSED const ji_settings *settings, char *text, size_t capacity) {
    snprintf(text, capacity, "tcc");
    return JI_OK;
}

static ji_status compile(JI_UNUSED const ji_settings *settings, JI_UNUSED ji_isa isa,
                         const char *source, ji_keep_binary *keep, void *keeper) {
    tcc_job job = {.source = source, .object = ji_memory_file(OBJECT_NAME, NULL, 0)};
    if (job.object < 0)
        return ji_last_status();
    ji_mapping object = {0};
    ji_status status = run_or_explain(&job, compile_object, "compile");
    if (status == JI_OK)
        status = ji_mapping_of(job.object, OBJECT_NAME, &object);
    close(job.object);
    if (status == JI_OK)
        status = keep(keeper, object.data, object.bytes);
    ji_mapping_close(object);
    return status;
}

static void unload(void *image) {
    if (!image)
        return;
    run(&(tcc_job){.image = *(tcc_image *)image}, discard);
    ji_release(image);
}

static ji_status load(const void *binary, size_t bytes, void **result) {
    *result = NULL;
    if (bytes < 4 || memcmp(binary, "\177ELF", 4) != 0) /* it would be read as a linker script */
        return ji_fail(JI_ERROR_COMPILE, "libtcc could not load generated code: it is not ELF");
    tcc_image *image = ji_allocate(sizeof *image);
    if (!image)
        return JI_ERROR_MEMORY;
    tcc_job job = {.object = ji_memory_file(OBJECT_NAME, binary, bytes)};
    ji_status status = ji_last_status();
    if (job.object >= 0) {
        status = run_or_explain(&job, load_object, "load");
        close(job.object);
    }
    if (job.object < 0 || status != JI_OK) {
        ji_release(image);
        return status;
    }
    *image = job.image;
    *result = image;
    return JI_OK;
}

/* This only reads the state's own table, so it needs no lock. */
static void *find(void *image, const char *symbol) {
    return tcc_get_symbol(((tcc_image *)image)->state, symbol);
}

const ji_toolchain ji_toolchain_tcc = {identify, compile, load, find, unload};
