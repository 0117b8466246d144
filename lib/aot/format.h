/* What a package holds, as docs/package-format.md describes it. load/ reads it, and is all that
 * libjitind_rt has; save/ writes it. */
#ifndef JI_FORMAT_H
#define JI_FORMAT_H

#include "aot/native.h"
#include "aot/zip.h"
#include "ir/signature.h"
#include "runtime/interface.h"
#include "runtime/plan.h"

/* A new field that readers may ignore needs no new version. Anything else does, as does a change to
 * how kernels are called, and the reader must go on reading every earlier one. */
#define JI_PACKAGE_VERSION 1
#define JI_PACKAGE_FORMAT "jitind package"

#define JI_MANIFEST_MEMBER "manifest.json"
#define JI_GRAPH_MEMBER "graph.txt"
#define JI_NOTE_MEMBER "note.txt"
#define JI_CONSTANTS_MEMBER "constants.safetensors"
#define JI_WEIGHTS_MEMBER "weights.safetensors"

#define JI_NOT_IN_BLOB_NAMES "/\\" /* on some system they would lead out of the folder */

typedef enum ji_gpu_code_kind {
    JI_GPU_CUBIN,    /* for its architecture, and later ones of the same major version */
    JI_GPU_SPECIFIC, /* a cubin for its architecture alone */
    JI_GPU_PTX,      /* for its architecture and all later ones */
} ji_gpu_code_kind;

/* The program as it was compiled for one target. Files are named as members of the archive. */
typedef struct ji_code {
    const char *target;
    const char *device;
    const char *plan;
    const char *source;
    JI_ARRAY(const char *) binaries;

    /* For "cuda" alone. */
    ji_gpu_code_kind kind;
    int32_t architecture;
    int32_t shared_bytes; /* the most that its blocks may ask for */
    int32_t toolkit;      /* nvrtc's version, written as the driver writes its own: 13000 */
} ji_code;

typedef struct ji_manifest {
    ji_interface ports;
    ji_layout *layouts; /* of the inputs */
    int32_t constant_count;
    bool has_weights;      /* inside it */
    const char *blob_name; /* of the weights beside it, or NULL */
    JI_ARRAY(ji_code) code;
    ji_zip_members files; /* all but the manifest: only names, sizes and checksums */
} ji_manifest;

/* ---- load/words.c: what is stored in place of an enum's number, indexed by that number */

typedef struct ji_words {
    const char *what;
    int32_t count;
    const char *const *items; /* NULL for a value that is never stored */
} ji_words;

extern const ji_words ji_source_words;
extern const ji_words ji_operation_words;
extern const ji_words ji_storage_words;
extern const ji_words ji_step_words;
extern const ji_words ji_gpu_code_words;

int32_t ji_operand_count(ji_expr_kind kind);

/* "avx2", "neon"; and with the platform, "linux-x86_64:avx2". */
const char *ji_isa_word(const ji_platform *platform, ji_isa isa);
const char *ji_cpu_target_name(ji_arena *arena, const ji_platform *platform, ji_isa isa);

/* ---- load/manifest_read.c and load/plan_read.c. They throw errors that begin with `name`. */

void ji_manifest_read(ji_arena *arena, const char *name, const char *text, size_t length,
                      ji_manifest *manifest);

/* All but the source and the binary. Whatever it returns, the executor can follow without leaving
 * the plan's tables or the program's. */
ji_plan ji_plan_read(ji_arena *arena, const char *name, const char *text, size_t length,
                     const ji_manifest *manifest);

/* ---- save/manifest_write.c and save/plan_write.c. They throw in the text's arena. */

void ji_manifest_write(ji_text *text, const ji_manifest *manifest);
void ji_plan_write(ji_text *text, const ji_plan *plan);

#endif
