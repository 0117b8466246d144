/* Text that the build writes into the library. */
#ifndef JI_EMBEDDED_H
#define JI_EMBEDDED_H

typedef struct ji_embedded_file {
    const char *name; /* as it is included: "backend_cpu/tile/abi.h" */
    const char *text;
} ji_embedded_file;

/* backend_cpu/tile/abi.h, which heads every generated source. */
extern const char ji_abi_source[];

/* backend_cpu/tile/ and what it includes, for a C compiler. A NULL name ends the table. */
extern const ji_embedded_file ji_tile_sources[];

/* backend_cuda/device/, for nvrtc. A NULL name ends the table. */
extern const ji_embedded_file ji_cuda_headers[];

/* A digest of the library's sources, its flags, the compiler that built it, and libtcc. */
extern const char ji_build_id[];

#endif
