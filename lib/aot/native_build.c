/* Builds a package's CPU code: the kernels, and those tile routines that they import.
 *
 * Each file of routines is a unit of its own, so units compile side by side, and the cache spares
 * the next package those that it has in common with this one. */
#include <stdlib.h>
#include <string.h>

#include "aot/native.h"
#include "backend_cpu/cc.h"
#include "backend_cpu/routines.h"
#include "cache/cache.h"
#include "embedded.h"

typedef struct toolchain {
    const char *compiler;
    const char *setting; /* that names it */
    const char *packages;
    const char *flags; /* of every command */
    const char *link_flags;
} toolchain;

typedef struct unit {
    const char *name;
    const char *flags;
    ji_text text;
    ji_digest key;
} unit;

typedef struct build {
    ji_cc cc;
    const ji_settings *settings;
    const ji_platform *platform;
    ji_isa isa;
    const char *source;
    toolchain tools;
    JI_ARRAY(unit *) units;
    ji_mapping library;
    ji_mapping pdb;
} build;

/* ---- Toolchains */

static toolchain linux_toolchain(build *b) {
    const char *flags = b->settings->debug_symbol ? "-fPIC -g" : "-fPIC";
    if (b->platform == ji_platform_here())
        return (toolchain){b->settings->cc, "cc", "gcc", flags, JI_CC_ELF_LINK_FLAGS};
    if (b->platform != &ji_platforms[JI_LINUX_AARCH64])
        ji_throw(&b->cc.arena, JI_ERROR_UNSUPPORTED,
                 "code for %s can be built only on such a machine", b->platform->name);
    return (toolchain){b->settings->cc_aarch64, "cc_aarch64",
                       "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross", flags,
                       JI_CC_ELF_LINK_FLAGS};
}

#define WINDOWS_FLAGS "-D_USE_MATH_DEFINES -include backend_cpu/tile/windows_runtime.h"
#define WINDOWS_LINK_FLAGS "-shared -nostdlib -lucrt -lmingwex -lucrt -Wl,--no-insert-timestamp"

/* Windows' debuggers read a PDB, which only clang with lld can write. The DLL names it without its
 * folder, for the debugger's search path. */
static toolchain pdb_toolchain(const build *b) {
    return (toolchain){b->settings->cc_pdb, "cc_pdb", "clang, lld and gcc-mingw-w64-x86-64",
                       WINDOWS_FLAGS " --target=x86_64-w64-mingw32 -g -gcodeview",
                       WINDOWS_LINK_FLAGS " -fuse-ld=lld -Wl,--pdb=,-Xlink=-pdbaltpath:%_PDB%"};
}

/* GCC cannot align the stack for AVX on Windows, yet spills registers as if it had. */
static toolchain windows_toolchain(const build *b) {
    const char *compiler = b->settings->cc_windows;
    toolchain tools = {compiler, "cc_windows", "gcc-mingw-w64-x86-64", WINDOWS_FLAGS,
                       WINDOWS_LINK_FLAGS};
    if (!strstr(compiler, "clang")) {
        tools.flags = WINDOWS_FLAGS " -Wa,-muse-unaligned-vector-move";
        tools.link_flags = WINDOWS_LINK_FLAGS " -lgcc";
    }
    return tools;
}

static bool is_for_windows(const build *b) {
    return b->platform == &ji_platforms[JI_WINDOWS_X86_64];
}

static void find_toolchain(build *b) {
    if (!is_for_windows(b))
        b->tools = linux_toolchain(b);
    else
        b->tools = b->settings->debug_symbol ? pdb_toolchain(b) : windows_toolchain(b);
    ji_cc_find(&b->cc, b->tools.compiler,
               ji_format(&b->cc.arena, "install it, or give its path in the setting '%s'",
                         b->tools.setting));
}

/* ---- Units */

static unit *add_unit(build *b, const char *name, const char *flags) {
    unit *u = JI_NEW(&b->cc.arena, unit, 1);
    *u = (unit){.name = name, .flags = flags, .text = {.arena = &b->cc.arena}};
    JI_PUSH(&b->cc.arena, b->units, u);
    return u;
}

#define ROUTINE_FLAGS "-D_GNU_SOURCE -DJI_PACKAGED -fvisibility=hidden"

static unit *routine_unit(build *b, const char *file) {
    static const char *const helpers[][2] = {
        {"gemm", "gemm_kernels"}, {"attention", "gemm_kernels"}, {"convolve", "gemm_kernels"},
        {"convolve", "move"},     {"winograd", "convolve"},      {"access", "move"},
        {"reduce", "move"}};
    for (int32_t i = 0; i < b->units.count; i++) {
        if (strcmp(b->units.items[i]->name, file) == 0)
            return b->units.items[i];
    }
    for (int32_t i = 0; i < JI_COUNT(helpers); i++) {
        if (strcmp(helpers[i][0], file) == 0)
            routine_unit(b, helpers[i][1]);
    }
    return add_unit(b, file, ROUTINE_FLAGS);
}

typedef JI_ARRAY(const char *) names;

/* The source lists them in `ji_imports`, as strings that each end in a space. */
static names read_imports(build *b) {
    static const char opening[] = "const char ji_imports[] = \"\"";
    const char *at = strstr(b->source, opening);
    JI_ASSERT(&b->cc.arena, at);
    names imports = {0};
    for (at += strlen(opening); *(at += strspn(at, "\n \"")) && *at != ';';) {
        int length = (int)strcspn(at, " ");
        JI_PUSH(&b->cc.arena, imports, ji_format(&b->cc.arena, "%.*s", length, at));
        at += length;
    }
    return imports;
}

static void print_linkage(ji_text *text, names imports) {
    ji_print(text, "\n/* For the loader. */\n");
    for (int32_t i = 0; i < imports.count; i++)
        ji_print(text, "ji_routine ji_routine_%s;\n", imports.items[i]);
    ji_print(text, "static ji_routine *const ji_routines[] = {\n");
    for (int32_t i = 0; i < imports.count; i++)
        ji_print(text, "    ji_routine_%s,\n", imports.items[i]);
    ji_print(text, "    0};\nconst ji_code_linkage ji_linkage = {JI_CALL_VERSION, ji_routines};\n");
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The kernels come first, since they take the longest. */
static void write_units(build *b) {
    names imports = read_imports(b);
    unit *kernels = add_unit(b, "kernels", JI_CC_KERNEL_FLAGS);
    ji_print(&kernels->text, JI_CC_KERNEL_HEAD "%s", b->source);
    print_linkage(&kernels->text, imports);

    if (imports.count) /* so that the same routines make the same unit */
        qsort(imports.items, (size_t)imports.count, sizeof *imports.items, compare_names);
    for (int32_t i = 0; i < imports.count; i++) {
        const char *name = imports.items[i];
        const char *file = ji_routine_file(name, strlen(name));
        if (!file)
            ji_throw(&b->cc.arena, JI_ERROR_UNSUPPORTED, "the CPU has no routine %s", name);
        ji_print(&routine_unit(b, file)->text, "#define JI_USES_%s ,\n", name);
    }
    for (int32_t i = 1; i < b->units.count; i++) {
        unit *u = b->units.items[i];
        ji_print(&u->text, "#include \"backend_cpu/tile/%s.c\"\n", u->name);
    }
}

/* ---- Compiling and linking */

static const char *file_name(build *b, const unit *u, const char *suffix) {
    return ji_format(&b->cc.arena, "%s%s", u->name, suffix);
}

static const char *flags_of(build *b, const unit *u) {
    return ji_format(&b->cc.arena, "-c " JI_CC_FLAGS " %s %s %s", b->tools.flags,
                     ji_cc_isa_flags(b->isa), u->flags);
}

typedef struct restoring {
    build *b;
    const char *name;
    void *object;
    size_t bytes;
} restoring;

static void write_object(void *context) {
    restoring *r = context;
    ji_cc_write(&r->b->cc, r->name, r->object, r->bytes);
}

static bool restore(build *b, unit *u) {
    const char *key = ji_format(&b->cc.arena, "object %s %s %s\n%s", ji_build_id, b->cc.identity,
                                flags_of(b, u), u->text.data);
    u->key = ji_hash128(key, strlen(key));
    restoring r = {.b = b, .name = file_name(b, u, ".o")};
    r.object = b->settings->cache ? ji_cache_get(b->settings, u->key, &r.bytes) : NULL;
    if (!r.object)
        return false;
    ji_status status = ji_try(&b->cc.arena, write_object, &r);
    ji_release(r.object);
    if (status != JI_OK)
        ji_rethrow(&b->cc.arena);
    return true;
}

static void compile_units(build *b) {
    ji_cc *cc = &b->cc;
    ji_cc_command *commands = JI_NEW(&cc->arena, ji_cc_command, b->units.count);
    ji_digest *keys = JI_NEW(&cc->arena, ji_digest, b->units.count);
    int32_t count = 0;
    for (int32_t i = 0; i < b->units.count; i++) {
        unit *u = b->units.items[i];
        const char *source = ji_cc_write(cc, file_name(b, u, ".c"), u->text.data, u->text.length);
        if (restore(b, u))
            continue;
        keys[count] = u->key;
        commands[count] = ji_cc_start(cc, file_name(b, u, ".o"));
        ji_cc_add_flags(cc, &commands[count], flags_of(b, u));
        ji_cc_add_path(cc, &commands[count++], source);
    }
    ji_cc_run(cc, commands, count);
    const char *label = ji_format(&cc->arena, "an object file for %s", b->platform->name);
    for (int32_t i = 0; b->settings->cache && i < count; i++) {
        ji_mapping object = ji_cc_read(cc, commands[i].output);
        ji_cache_put_labelled(b->settings, keys[i], label, object.data, object.bytes);
    }
}

static const char *product_name(build *b, const char *suffix) {
    return ji_format(&b->cc.arena, "%s%s", ji_isa_name(b->isa), suffix);
}

static void link_units(build *b) {
    ji_cc *cc = &b->cc;
    ji_cc_command command = ji_cc_start(cc, product_name(b, b->platform->suffix));
    for (int32_t i = 0; i < b->units.count; i++)
        ji_cc_add_path(cc, &command, ji_cc_path(cc, file_name(b, b->units.items[i], ".o")));
    ji_cc_add_flags(cc, &command, b->tools.flags);
    ji_cc_add_flags(cc, &command, b->tools.link_flags);
    ji_cc_add_flags(cc, &command, b->settings->debug_symbol ? "" : "-s");
    ji_cc_run(cc, &command, 1);
    b->library = ji_cc_read(cc, command.output);
    if (b->settings->debug_symbol && is_for_windows(b))
        b->pdb = ji_cc_read(cc, ji_cc_path(cc, product_name(b, ".pdb")));
}

static void build_library(void *context) {
    build *b = context;
    find_toolchain(b);
    write_units(b);
    ji_cc_open(&b->cc, b->settings);
    compile_units(b);
    link_units(b);
}

static ji_status hand_over(const build *b, ji_keep_file *keep, void *keeper) {
    const ji_text *kernels = &b->units.items[0]->text;
    ji_status status = keep(keeper, b->platform->suffix, b->library.data, b->library.bytes);
    if (status == JI_OK && b->settings->debug_symbol)
        status = keep(keeper, ".c", kernels->data, kernels->length);
    if (status == JI_OK && b->pdb.data)
        status = keep(keeper, ".pdb", b->pdb.data, b->pdb.bytes);
    return status;
}

ji_status ji_native_build(const ji_settings *settings, const ji_platform *platform, ji_isa isa,
                          const char *source, ji_keep_file *keep, void *keeper) {
    build b = {.settings = settings, .platform = platform, .isa = isa, .source = source};
    ji_status status = ji_try(&b.cc.arena, build_library, &b);
    if (status == JI_OK)
        status = hand_over(&b, keep, keeper);
    else if (status == JI_ERROR_COMPILE) /* the compiler may be there, and its libc or linker not */
        ji_fail(status, "could not build for %s (its tools are Debian's %s): %s", platform->name,
                b.tools.packages, ji_last_error());
    return ji_cc_close(&b.cc, status);
}
