/* An open package. Nothing in it changes, so any number of threads may load from it. */
#ifndef JI_PACKAGE_H
#define JI_PACKAGE_H

#include <jitind_package.h>
#include <stdatomic.h>

#include "aot/format.h"
#include "base/descriptor.h"

struct ji_package {
    ji_arena arena;
    const char *name; /* its path, unless it is in memory */
    bool is_in_memory;
    ji_mapping whole;
    ji_manifest manifest;
    ji_map members; /* by name: the ji_zip_member of each file that has been checked */
    const char *manifest_text;
    const char *graph_text;
    const char *note;
    const char *blob_path; /* absolute, since the current folder may change; or NULL */
    atomic_int references; /* the caller's, and one for each set of tensors that lies in it */
};

/* ---- open.c */

/* Fails for NULL, and recalls the error that is likely to have left it so. */
ji_status ji_check_package(const ji_package *package);

/* These throw in the arena. The title of a member is for messages. */
const ji_zip_member *ji_package_member(ji_arena *arena, const ji_package *package,
                                       const char *name);
const char *ji_member_title(ji_arena *arena, const ji_package *package, const char *name);
ji_safetensors *ji_package_tensors(ji_arena *arena, ji_package *package, const char *name);

/* ---- choose.c */

/* The best code for this machine. Changes the settings' device to the code's. Throws. */
const ji_code *ji_choose_code(ji_arena *arena, const ji_package *package, ji_settings *settings);

/* The same for a GPU, given the driver's version. */
struct ji_cuda_target;
const ji_code *ji_choose_gpu_code(ji_arena *arena, const ji_package *package,
                                  const struct ji_cuda_target *gpu, int32_t driver);

#endif
