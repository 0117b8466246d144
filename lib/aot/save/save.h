/* A package in the making. Everything here throws in its arena. */
#ifndef JI_SAVE_H
#define JI_SAVE_H

#include <jitind_package.h>

#include "aot/format.h"
#include "compile.h"

typedef struct ji_code_target {
    const char *name;
    const ji_platform *platform; /* NULL for a GPU */
    ji_isa isa;
    int32_t architecture;
    bool is_ptx;
} ji_code_target;

typedef JI_ARRAY(ji_code_target) ji_target_list;

typedef struct ji_packaging {
    ji_arena arena;
    ji_package_spec spec;
    ji_settings settings;
    ji_job job; /* but for the backend */
    ji_manifest manifest;
    ji_zip_members files; /* with their data, to be written */
    void *block;          /* of the latest plan */
    ji_plan plan;
    bool has_cpu_plan; /* the latest is the one that all CPUs share */
} ji_packaging;

/* ---- targets.c */

/* Each target once, with CPUs first, in an order that does not depend on the text's. */
ji_target_list ji_read_targets(ji_arena *arena, const char *text, const ji_settings *settings);

/* ---- build.c */

/* Copies the data. Returns the name. */
const char *ji_add_file(ji_packaging *p, const char *name, const void *data, size_t bytes);

/* Compiles for a target, and adds its files and its entry in the manifest. */
void ji_add_code(ji_packaging *p, const ji_code_target *target);

#endif
