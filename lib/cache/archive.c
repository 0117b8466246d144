/* Packs a cache's entries into one checksummed block, and checks and unpacks such a block. */
#include "cache/archive.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "jitcache"

enum {
    VERSION = 1
};

/* These two lie in the file as they do in memory: little-endian, and with no padding. */
typedef struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t count;
    uint64_t bytes; /* of the whole file */
} file_header;

typedef struct entry_header {
    ji_digest key;
    int64_t stored;
    uint32_t build_bytes; /* this and the next count a terminator */
    uint32_t label_bytes;
    uint64_t data_bytes;
} entry_header;

_Static_assert(sizeof(file_header) == 24 && sizeof(entry_header) == 40, "the layout is a promise");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the layout is a promise");

/* ---- Packing */

static entry_header header_of(const ji_cache_row *row) {
    return (entry_header){row->key, row->stored, (uint32_t)strlen(row->build) + 1,
                          (uint32_t)strlen(row->label) + 1, row->bytes};
}

void *ji_cache_pack(ji_arena *arena, const ji_cache_rows *rows, size_t *bytes) {
    *bytes = sizeof(file_header) + sizeof(ji_digest);
    for (int32_t i = 0; i < rows->count; i++) {
        entry_header entry = header_of(&rows->items[i]);
        *bytes += sizeof entry + entry.build_bytes + entry.label_bytes + entry.data_bytes;
    }
    file_header header = {.version = VERSION, .count = (uint32_t)rows->count, .bytes = *bytes};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    char *block = JI_NEW(arena, char, *bytes);
    char *at = mempcpy(block, &header, sizeof header);
    for (int32_t i = 0; i < rows->count; i++) {
        const ji_cache_row *row = &rows->items[i];
        entry_header entry = header_of(row);
        at = mempcpy(at, &entry, sizeof entry);
        at = mempcpy(at, row->build, entry.build_bytes);
        at = mempcpy(at, row->label, entry.label_bytes);
        at = mempcpy(at, row->data, row->bytes);
    }
    ji_digest digest = ji_hash128(block, (size_t)(at - block));
    memcpy(at, &digest, sizeof digest);
    return block;
}

/* ---- Unpacking */

typedef struct reader {
    ji_arena *arena;
    const char *name;
    const char *at;
    size_t left;
} reader;

_Noreturn static void refuse(const reader *r, const char *fault) {
    ji_throw(r->arena, JI_ERROR_FORMAT, "'%s' is %s", r->name, fault);
}

static const char *take(reader *r, uint64_t bytes) {
    if (bytes > r->left)
        refuse(r, "corrupt: an entry runs past its end");
    r->at += bytes;
    r->left -= bytes;
    return r->at - bytes;
}

static const char *take_text(reader *r, uint32_t bytes) {
    const char *text = take(r, bytes);
    if (!bytes || strnlen(text, bytes) != bytes - 1)
        refuse(r, "corrupt: a text has the wrong length");
    return text;
}

/* Returns the number of entries, and leaves the reader on just those. */
static uint32_t check_whole(reader *r) {
    file_header header;
    if (r->left && memcmp(r->at, MAGIC, JI_MIN(r->left, sizeof header.magic)) != 0)
        refuse(r, "not an exported cache");
    if (r->left < sizeof header + sizeof(ji_digest))
        refuse(r, "truncated: it ends within its header");
    memcpy(&header, r->at, sizeof header);
    if (header.version != VERSION)
        ji_throw(r->arena, JI_ERROR_UNSUPPORTED,
                 "'%s' is an exported cache of version %" PRIu32 ", and this jitind reads %d",
                 r->name, header.version, VERSION);
    if (header.bytes != r->left)
        refuse(r,
               ji_format(r->arena, "%s: it has %zu bytes where its header says %" PRIu64,
                         header.bytes > r->left ? "truncated" : "too long", r->left, header.bytes));
    r->left -= sizeof(ji_digest);
    ji_digest digest = ji_hash128(r->at, r->left);
    if (memcmp(&digest, r->at + r->left, sizeof digest) != 0)
        refuse(r, "corrupt: its checksum does not match");
    take(r, sizeof header);
    return header.count;
}

ji_cache_rows ji_cache_unpack(ji_arena *arena, const char *name, const char *data, size_t bytes) {
    reader r = {arena, name, data, bytes};
    ji_cache_rows rows = {0};
    for (uint32_t left = check_whole(&r); left > 0; left--) {
        entry_header entry;
        memcpy(&entry, take(&r, sizeof entry), sizeof entry);
        ji_cache_row row = {.key = entry.key, .stored = entry.stored, .is_intact = true};
        row.build = take_text(&r, entry.build_bytes);
        row.label = take_text(&r, entry.label_bytes);
        row.data = take(&r, entry.data_bytes);
        row.bytes = entry.data_bytes;
        JI_PUSH(arena, rows, row);
    }
    if (r.left)
        refuse(&r, "corrupt: it has bytes that belong to no entry");
    return rows;
}
