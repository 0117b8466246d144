/* The CPU backend's table, and the way from source to loaded code. */
#include "backend_cpu/backend.h"

#include <stdio.h>
#include <string.h>

#include "backend_cpu/cc.h"
#include "backend_cpu/routines.h"
#include "backend_cpu/toolchain.h"
#include "embedded.h"

/* libtcc writes no DWARF. */
static const ji_toolchain *toolchain_of(const ji_settings *settings) {
    bool needs_cc = settings->compiler == JI_COMPILER_CC || settings->debug_symbol;
    return needs_cc ? &ji_toolchain_cc : &ji_toolchain_tcc;
}

static ji_status identify(const ji_settings *settings, char *text, size_t capacity) {
    ji_isa isa = JI_ISA_AUTO;
    if (ji_isa_choose((ji_isa)settings->isa, &isa) != JI_OK)
        return ji_last_status();
    size_t used = (size_t)snprintf(text, capacity, "%s ", ji_isa_name(isa));
    used = JI_MIN(used, capacity - 1);
    return toolchain_of(settings)->identify(settings, text + used, capacity - used);
}

/* ---- Compiling and loading */

static const char *prelude(void) {
    const ji_embedded_file *file = ji_tile_sources;
    while (strcmp(file->name, "backend_cpu/tile/prelude.h") != 0)
        file++;
    return file->text;
}

static ji_status compile(const ji_settings *settings, const char *source, ji_keep_binary *keep,
                         void *keeper) {
    ji_isa isa = JI_ISA_AUTO;
    if (ji_isa_choose((ji_isa)settings->isa, &isa) != JI_OK)
        return ji_last_status();
    const char *parts[] = {ji_abi_source, prelude(), "#line 1 \"kernels.c\"\n", source};
    if (settings->debug_symbol) { /* a debugger shows the file, so its lines must be its own */
        parts[0] = parts[1] = "";
        parts[2] = JI_CC_KERNEL_HEAD;
    }
    size_t bytes = 1;
    for (int32_t i = 0; i < JI_COUNT(parts); i++)
        bytes += strlen(parts[i]);
    char *whole = ji_allocate(bytes);
    if (!whole)
        return ji_last_status();
    char *end = whole;
    for (int32_t i = 0; i < JI_COUNT(parts); i++)
        end = stpcpy(end, parts[i]);
    ji_status status = toolchain_of(settings)->compile(settings, isa, whole, keep, keeper);
    ji_release(whole);
    return status;
}

/* `imports` is the names of routines, each followed by a space. */
static ji_cpu_code *link_routines(ji_isa isa, const char *imports) {
    size_t count = 0;
    for (const char *c = imports; *c; c++)
        count += *c == ' ';
    ji_cpu_code *code = ji_allocate(sizeof *code + count * sizeof(ji_routine *));
    if (!code)
        return NULL;
    ji_routine **routines = (ji_routine **)(code + 1);
    code->routines = routines;
    for (size_t i = 0; i < count; i++) {
        size_t length = strcspn(imports, " ");
        routines[i] = ji_routine_find(isa, imports, length);
        if (!routines[i]) {
            ji_fail(JI_ERROR_UNSUPPORTED, "the CPU has no routine %.*s", (int)length, imports);
            ji_release(code);
            return NULL;
        }
        imports += length + 1;
    }
    return code;
}

static ji_status load(const ji_settings *settings, const void *binary, size_t bytes,
                      void **loaded) {
    const ji_toolchain *toolchain = toolchain_of(settings);
    ji_isa isa = JI_ISA_AUTO;
    void *image = NULL;
    if (ji_isa_choose((ji_isa)settings->isa, &isa) != JI_OK ||
        toolchain->load(binary, bytes, &image) != JI_OK)
        return ji_last_status();
    const char *imports = toolchain->find(image, "ji_imports");
    ji_cpu_code *code = link_routines(isa, imports ? imports : "");
    if (!code) {
        toolchain->unload(image);
        return ji_last_status();
    }
    code->toolchain = toolchain;
    code->image = image;
    *loaded = code;
    return JI_OK;
}

static void *find(void *loaded, const char *entry_name) {
    const ji_cpu_code *code = loaded;
    return code->toolchain->find(code->image, entry_name);
}

static void unload(void *loaded) {
    ji_cpu_code *code = loaded;
    code->toolchain->unload(code->image);
    ji_release(code);
}

const ji_backend ji_backend_cpu = {
    JI_CPU_RUNNING_FIELDS, .identify = identify, .generate = ji_cpu_generate,
    .compile = compile,    .load = load,         .find = find,
    .unload = unload,
};
