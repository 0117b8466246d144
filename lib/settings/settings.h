/* The settings as the library reads them. settings.c holds their one table. */
#ifndef JI_SETTINGS_H
#define JI_SETTINGS_H

#include "base/arena.h"

enum {
    JI_NAME_CAPACITY = 64,
    JI_PATH_CAPACITY = 1024,
    JI_LIST_CAPACITY = 4096
};

typedef enum ji_compiler_choice {
    JI_COMPILER_TCC,
    JI_COMPILER_CC
} ji_compiler_choice;

typedef enum ji_isa {
    JI_ISA_AUTO,
    JI_ISA_BASELINE,
    JI_ISA_AVX2,
    JI_ISA_AVX512
} ji_isa;

typedef enum ji_repro_choice {
    JI_REPRO_OFF,
    JI_REPRO_ERROR,
    JI_REPRO_CRASH,
    JI_REPRO_ACCURACY
} ji_repro_choice;

typedef enum ji_repro_stage {
    JI_STAGE_RECORDED,
    JI_STAGE_DECOMPOSED
} ji_repro_stage;

/* Plain data: assignment copies it. */
struct ji_settings {
    char device[JI_NAME_CAPACITY];
    int64_t device_index;
    int32_t compiler; /* a ji_compiler_choice */
    char cc[JI_PATH_CAPACITY];
    char cc_aarch64[JI_PATH_CAPACITY];
    char cc_windows[JI_PATH_CAPACITY];
    char cc_pdb[JI_PATH_CAPACITY];
    bool debug_symbol;
    int32_t isa;                  /* a ji_isa */
    int64_t threads;              /* 0: as many as the process may use */
    char nvrtc[JI_PATH_CAPACITY]; /* empty: search for it */
    int64_t cuda_arch;            /* 0: the device's */
    bool cuda_graphs;
    bool tf32;
    bool winograd;
    int64_t autotune_ms;
    int64_t tiling_rank;
    char plugins[JI_LIST_CAPACITY];
    char overrides[JI_LIST_CAPACITY];
    bool fuse;
    bool verify;
    bool checked;
    bool implicit_fallbacks; /* read by front ends, not by the library */
    bool cache;
    char cache_dir[JI_PATH_CAPACITY]; /* empty: under the XDG cache folder */
    int64_t cache_size;               /* in bytes */
    bool debug;
    bool log_recompiles;
    char dump[JI_PATH_CAPACITY];
    int32_t repro;       /* a ji_repro_choice */
    int32_t repro_stage; /* a ji_repro_stage */
    char repro_dir[JI_PATH_CAPACITY];
};

/* Copies the process's settings. Fails if the environment holds a bad value. */
ji_status ji_settings_snapshot(ji_settings *copy);

/* Prints the settings that change generated code, for the cache key. */
void ji_settings_print_key(ji_text *text, const ji_settings *settings);

#endif
