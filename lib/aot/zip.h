/* ZIP archives whose members are stored, and not compressed, so that they can be used in place. */
#ifndef JI_ZIP_H
#define JI_ZIP_H

#include "base/arena.h"

/* The format's signatures, and the sizes of its records without the names that follow them. */
enum {
    JI_ZIP_LOCAL = 0x04034b50,
    JI_ZIP_CENTRAL = 0x02014b50,
    JI_ZIP_END = 0x06054b50,
    JI_ZIP_WIDE_END = 0x06064b50,
    JI_ZIP_WIDE_LOCATOR = 0x07064b50,
    JI_ZIP_WIDE_FIELD = 0x0001,
    JI_ZIP_LOCAL_BYTES = 30,
    JI_ZIP_END_BYTES = 22,
    JI_ZIP_WIDE_END_BYTES = 56,
    JI_ZIP_WIDE_LOCATOR_BYTES = 20,
};

typedef struct ji_zip_member {
    const char *name;
    const char *data; /* when reading; NULL if it is compressed or encrypted */
    uint64_t offset;  /* of its local header */
    uint64_t bytes;
    uint32_t crc;
} ji_zip_member;

typedef JI_ARRAY(ji_zip_member) ji_zip_members;

/* ---- load/crc32.c */

/* ZIP's checksum of the data so far, given that of what came before it, which starts as 0. */
uint32_t ji_crc32(uint32_t crc, const void *data, size_t bytes);

/* ---- load/zip_read.c */

/* Lists an archive, whose members then point into it. Checks no checksums. Throws. */
ji_zip_members ji_zip_read(ji_arena *arena, const char *name, const char *data, size_t bytes);

/* ---- save/zip_write.c. All but ji_zip_write throw. */

typedef struct ji_zip_writer { /* start it with the first two */
    ji_arena *arena;
    const struct ji_draft *draft;
    bool is_wide; /* use zip64 even where it is not needed */
    uint64_t offset;
    ji_zip_members members;
} ji_zip_writer;

/* A member's data starts on a multiple of JI_ALIGNMENT. Nothing depends on the time. */
void ji_zip_begin(ji_zip_writer *zip, const char *name, uint64_t bytes);
ji_status ji_zip_write(void *writer, const void *data, size_t bytes);
void ji_zip_end(ji_zip_writer *zip);

void ji_zip_add(ji_zip_writer *zip, const char *name, const void *data, size_t bytes);
void ji_zip_finish(ji_zip_writer *zip);

#endif
