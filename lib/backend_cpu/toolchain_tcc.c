/* Compiles and loads generated C with libtcc, in memory.
 *
 * A binary is an ELF object. Loaded, it is readable and executable and never writable, so a source
 * has no variables outside its functions. */
#include <errno.h>
#include <libtcc.h>
#include <limits.h>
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
#include "system/floats.h"

#define OBJECT_NAME "jitind.o"

/* What comes before each of libtcc's allocations. */
typedef struct tcc_block {
    _Alignas(max_align_t) struct tcc_block *next;
    struct tcc_block **link; /* which points here */
} tcc_block;

typedef struct tcc_image {
    TCCState *state; /* kept for its symbols */
    tcc_block *blocks;
    void *code; /* NULL where libtcc owns the memory */
    size_t bytes;
} tcc_image;

/* One use of libtcc. It has global state, so there is one at a time. */
typedef struct tcc_job {
    tcc_image *image;
    const char *source;
    int input; /* the object to load */
    struct {
        char *data;
        size_t bytes;
        size_t capacity;
    } output; /* the object that was compiled */
    bool lacks_memory;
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

/* libtcc does not check its writes, so a failure is left for the job to see. */
static ssize_t collect_output(JI_UNUSED void *cookie, const char *data, size_t bytes) {
    size_t needed = current->output.bytes + bytes;
    if (needed > current->output.capacity) {
        char *larger = realloc(current->output.data, 2 * needed);
        current->lacks_memory |= !larger;
        if (!larger)
            return (ssize_t)bytes;
        current->output.data = larger;
        current->output.capacity = 2 * needed;
    }
    memcpy(current->output.data + current->output.bytes, data, bytes);
    current->output.bytes = needed;
    return (ssize_t)bytes;
}

/* ---- libtcc behaves as a program does, so mk/deps.mk sends these parts of its libc here. */

/* libtcc.a is not position independent: it cannot reach libc's variables from a shared library. */
FILE *ji_tcc_stdout;
FILE *ji_tcc_stderr;
char **ji_tcc_environ;
static FILE *object_stream;

_Noreturn void ji_tcc_exit(JI_UNUSED int status) {
    longjmp(current->escape, 1);
}

static void link_block(tcc_block *block, tcc_block **link) {
    *block = (tcc_block){*link, link};
    if (block->next)
        block->next->link = &block->next;
    *link = block;
}

static tcc_block *unlink_block(void *memory) {
    if (!memory)
        return NULL;
    tcc_block *block = (tcc_block *)memory - 1;
    *block->link = block->next;
    if (block->next)
        block->next->link = block->link;
    return block;
}

/* It cannot recover from a failed allocation, so it never sees one: the job ends there. The image
 * knows all of its blocks, and frees them without libtcc's help. */
void *ji_tcc_realloc(void *memory, size_t bytes) {
    tcc_block *old = unlink_block(memory);
    tcc_block *block =
        bytes <= PTRDIFF_MAX - sizeof *block ? realloc(old, sizeof *block + bytes) : NULL;
    if (!block) {
        free(old);
        current->lacks_memory = true;
        ji_tcc_exit(1);
    }
    link_block(block, &current->image->blocks);
    return block + 1;
}

void *ji_tcc_malloc(size_t bytes) {
    return ji_tcc_realloc(NULL, bytes);
}

void *ji_tcc_calloc(size_t count, size_t size) {
    size_t bytes = size && count > SIZE_MAX / size ? SIZE_MAX : count * size;
    return memset(ji_tcc_malloc(bytes), 0, bytes);
}

void ji_tcc_free(void *memory) {
    free(unlink_block(memory));
}

/* Those jumps would leave its semaphore held, and our lock makes the semaphore needless. */
int ji_tcc_sem_wait(void) {
    return 0;
}

int ji_tcc_sem_post(void) {
    return 0;
}

/* The only file that it sees is the job's object, which is not its to close. */
int ji_tcc_open(const char *path, ...) {
    if (strcmp(path, OBJECT_NAME) != 0) {
        errno = ENOENT;
        return -1;
    }
    if (current->source)
        return INT_MAX; /* only for fdopen */
    lseek(current->input, 0, SEEK_SET);
    return current->input;
}

FILE *ji_tcc_fdopen(void) {
    return object_stream;
}

int ji_tcc_close(void) {
    return 0;
}

int ji_tcc_fclose(void) {
    return 0;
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
    current->lacks_memory = errno == ENOMEM;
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
    TCCState *state = job->image->state = tcc_new();
    tcc_set_error_func(state, NULL, collect_line);
    tcc_set_options(state, "-nostdlib -nostdinc"); /* the output type acts on these */
    tcc_set_output_type(state, output_type);
    return state;
}

static bool compile_object(tcc_job *job) {
    TCCState *state = new_state(job, TCC_OUTPUT_OBJ);
    return tcc_compile_string(state, job->source) == 0 && tcc_output_file(state, OBJECT_NAME) == 0;
}

/* Where libtcc owns the code's pages, this makes them writable again. */
static bool delete_state(tcc_job *job) {
    tcc_delete(job->image->state);
    return true;
}

static bool load_object(tcc_job *job) {
    TCCState *state = new_state(job, TCC_OUTPUT_MEMORY);
    for (int32_t i = 0; i < JI_COUNT(helpers); i++)
        tcc_add_symbol(state, helpers[i].name, helpers[i].address);
    for (const ji_library_function *f = ji_formula_functions; f->name; f++)
        tcc_add_symbol(state, f->name, f->address);
    bool done = tcc_add_file(state, OBJECT_NAME) == 0 && relocate(job->image);
    if (!done)
        delete_state(job);
    return done;
}

static void discard(tcc_image *image) {
    while (image->blocks) {
        tcc_block *block = image->blocks;
        image->blocks = block->next;
        free(block);
    }
    if (image->code)
        munmap(image->code, image->bytes);
}

static bool open_stream(FILE **stream, cookie_write_function_t *write) {
    if (!*stream && (*stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write})))
        setvbuf(*stream, NULL, _IONBF, 0);
    return *stream != NULL;
}

/* Each job finds libtcc as a new process would, however the one before it ended. */
static ji_status attempt(tcc_job *job, bool (*work)(tcc_job *job)) {
    extern char ji_tcc_variables[]; /* from mk/libtcc.ld */
    extern char ji_tcc_variables_end[];
    memset(ji_tcc_variables, 0, (uintptr_t)ji_tcc_variables_end - (uintptr_t)ji_tcc_variables);
    if (!open_stream(&ji_tcc_stderr, collect) || !open_stream(&object_stream, collect_output))
        return JI_ERROR_MEMORY;
    ji_tcc_stdout = ji_tcc_stderr;
    if (setjmp(job->escape) == 0) {
        if (work(job) && !job->lacks_memory)
            return JI_OK;
    }
    return job->lacks_memory ? JI_ERROR_MEMORY : JI_ERROR_COMPILE;
}

/* libtcc reads and folds numbers in its thread's locale and rounding mode: with a decimal comma,
 * 1.5 would silently be 1. */
static ji_status run(tcc_job *job, bool (*work)(tcc_job *job)) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return JI_ERROR_MEMORY;
    locale_t host_locale = uselocale(plain);
    ji_floats hosts = ji_floats_enter();

    lock_tcc();
    current = job;
    ji_status status = attempt(job, work);
    current = NULL;
    unlock_tcc();

    ji_floats_leave(hosts);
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
    if (status == JI_ERROR_MEMORY)
        return ji_fail(status, "out of memory: libtcc could not %s generated code", action);
    const char *line = blamed_line(job);
    return ji_fail(status, "libtcc could not %s generated code: %s%.*s", action, job->diagnostics,
                   (int)strcspn(line, "\n"), line);
}

/* ---- The toolchain */

/* libtcc is linked in, so the library's build id covers its version. */
static ji_status identify(JI_UNUSED const ji_settings *settings, char *text, size_t capacity) {
    snprintf(text, capacity, "tcc");
    return JI_OK;
}

static ji_status compile(JI_UNUSED const ji_settings *settings, JI_UNUSED ji_isa isa,
                         const char *source, ji_keep_binary *keep, void *keeper) {
    tcc_job job = {.image = &(tcc_image){0}, .source = source};
    ji_status status = run_or_explain(&job, compile_object, "compile");
    discard(job.image);
    if (status == JI_OK)
        status = keep(keeper, job.output.data, job.output.bytes);
    free(job.output.data);
    return status;
}

static void unload(void *loaded) {
    tcc_image *image = loaded;
    if (!image)
        return;
    if (!image->code)
        run(&(tcc_job){.image = image}, delete_state);
    discard(image);
    ji_release(image);
}

static ji_status load(const void *binary, size_t bytes, void **result) {
    *result = NULL;
    if (bytes < 4 || memcmp(binary, "\177ELF", 4) != 0) /* it would be read as a linker script */
        return ji_fail(JI_ERROR_COMPILE, "libtcc could not load generated code: it is not ELF");
    tcc_job job = {.image = ji_allocate_zeroed(sizeof *job.image)};
    if (!job.image)
        return JI_ERROR_MEMORY;
    job.input = ji_memory_file(OBJECT_NAME, binary, bytes);
    ji_status status = ji_last_status();
    if (job.input >= 0) {
        status = run_or_explain(&job, load_object, "load");
        close(job.input);
    }
    if (job.input < 0 || status != JI_OK) {
        discard(job.image);
        ji_release(job.image);
        return status;
    }
    *result = job.image;
    return JI_OK;
}

/* This only reads the state's own table, so it needs no lock. */
static void *find(void *image, const char *symbol) {
    return tcc_get_symbol(((tcc_image *)image)->state, symbol);
}

const ji_toolchain ji_toolchain_tcc = {identify, compile, load, find, unload};
