/* Writing a ZIP archive of stored, aligned members, with zip64 records where they are needed. */
#include <string.h>

#include "aot/zip.h"
#include "base/draft.h"

enum {
    PLAIN_VERSION = 10,
    WIDE_VERSION = 45,
    MADE_ON_UNIX = 3 << 8,
    UTF8_NAMES = 1 << 11,
    EARLIEST_DATE = 1 << 5 | 1, /* 1 January 1980 */
    PADDING_FIELD = 0xd935,     /* as Android's tools have it: the alignment, then zeros */
    CRC_OFFSET = 14,            /* in a local header */
    FILE_MODE = 0100644,
};

static void put(ji_text *record, uint64_t value, int32_t width) {
    for (int32_t i = 0; i < width; i++)
        ji_text_add(record, &(uint8_t){(uint8_t)(value >> 8 * i)}, 1);
}

static void write_record(ji_zip_writer *zip, const ji_text *record) {
    if (ji_draft_write(zip->draft, record->data, record->length) != JI_OK)
        ji_rethrow(zip->arena);
    zip->offset += record->length;
}

static bool is_wide(const ji_zip_writer *zip, const ji_zip_member *member) {
    return zip->is_wide || member->bytes >= UINT32_MAX || member->offset >= UINT32_MAX;
}

/* What a local header and an entry of the directory have in common. */
static void put_description(ji_text *record, const ji_zip_member *member, bool wide) {
    put(record, wide ? WIDE_VERSION : PLAIN_VERSION, 2);
    put(record, UTF8_NAMES, 2);
    put(record, 0, 2); /* the method: stored */
    put(record, 0, 2); /* the time */
    put(record, EARLIEST_DATE, 2);
    put(record, member->crc, 4);
    put(record, wide ? UINT32_MAX : member->bytes, 4);
    put(record, wide ? UINT32_MAX : member->bytes, 4);
    put(record, strlen(member->name), 2);
}

static void put_wide_field(ji_text *record, const ji_zip_member *member, bool with_offset) {
    put(record, JI_ZIP_WIDE_FIELD, 2);
    put(record, with_offset ? 24 : 16, 2);
    put(record, member->bytes, 8);
    put(record, member->bytes, 8);
    put(record, member->offset, with_offset ? 8 : 0);
}

/* ---- Members */

static ji_zip_member *latest(const ji_zip_writer *zip) {
    return &zip->members.items[zip->members.count - 1];
}

void ji_zip_begin(ji_zip_writer *zip, const char *name, uint64_t bytes) {
    JI_PUSH(zip->arena, zip->members, (ji_zip_member){name, .offset = zip->offset, .bytes = bytes});
    bool wide = is_wide(zip, latest(zip));
    ji_text extra = {.arena = zip->arena};
    if (wide)
        put_wide_field(&extra, latest(zip), false);
    uint64_t unpadded = zip->offset + JI_ZIP_LOCAL_BYTES + strlen(name) + extra.length + 6;
    uint64_t padding = -unpadded % JI_ALIGNMENT;
    put(&extra, PADDING_FIELD, 2);
    put(&extra, 2 + padding, 2);
    put(&extra, JI_ALIGNMENT, 2);
    ji_text_add(&extra, (char[JI_ALIGNMENT]){0}, padding);

    ji_text record = {.arena = zip->arena};
    put(&record, JI_ZIP_LOCAL, 4);
    put_description(&record, latest(zip), wide);
    put(&record, extra.length, 2);
    ji_print(&record, "%s", name);
    ji_text_add(&record, extra.data, extra.length);
    write_record(zip, &record);
}

ji_status ji_zip_write(void *writer, const void *data, size_t bytes) {
    ji_zip_writer *zip = writer;
    latest(zip)->crc = ji_crc32(latest(zip)->crc, data, bytes);
    zip->offset += bytes;
    return ji_draft_write(zip->draft, data, bytes);
}

void ji_zip_end(ji_zip_writer *zip) {
    ji_text crc = {.arena = zip->arena};
    put(&crc, latest(zip)->crc, 4);
    if (ji_draft_patch(zip->draft, (int64_t)latest(zip)->offset + CRC_OFFSET, crc.data,
                       crc.length) != JI_OK)
        ji_rethrow(zip->arena);
}

void ji_zip_add(ji_zip_writer *zip, const char *name, const void *data, size_t bytes) {
    ji_zip_begin(zip, name, bytes);
    if (ji_zip_write(zip, data, bytes) != JI_OK)
        ji_rethrow(zip->arena);
    ji_zip_end(zip);
}

/* ---- The directory */

static void put_entry(ji_text *record, const ji_zip_member *member, bool wide) {
    put(record, JI_ZIP_CENTRAL, 4);
    put(record, MADE_ON_UNIX | WIDE_VERSION, 2);
    put_description(record, member, wide);
    put(record, wide ? 28 : 0, 2); /* the length of the zip64 field */
    put(record, 0, 6);             /* no comment, the first disk, and no mark of being text */
    put(record, (uint64_t)FILE_MODE << 16, 4);
    put(record, wide ? UINT32_MAX : member->offset, 4);
    ji_print(record, "%s", member->name);
    if (wide)
        put_wide_field(record, member, true);
}

static void put_wide_end(ji_text *record, uint64_t count, uint64_t start, uint64_t bytes) {
    put(record, JI_ZIP_WIDE_END, 4);
    put(record, JI_ZIP_WIDE_END_BYTES - 12, 8); /* what follows this */
    put(record, MADE_ON_UNIX | WIDE_VERSION, 2);
    put(record, WIDE_VERSION, 2);
    put(record, 0, 8); /* disks */
    put(record, count, 8);
    put(record, count, 8);
    put(record, bytes, 8);
    put(record, start, 8);

    put(record, JI_ZIP_WIDE_LOCATOR, 4);
    put(record, 0, 4);
    put(record, start + bytes, 8);
    put(record, 1, 4); /* disks in all */
}

void ji_zip_finish(ji_zip_writer *zip) {
    ji_text record = {.arena = zip->arena};
    for (int32_t i = 0; i < zip->members.count; i++)
        put_entry(&record, &zip->members.items[i], is_wide(zip, &zip->members.items[i]));
    uint64_t count = (uint64_t)zip->members.count;
    uint64_t bytes = record.length;
    bool wide = zip->is_wide || count >= UINT16_MAX || zip->offset + bytes >= UINT32_MAX;
    if (wide)
        put_wide_end(&record, count, zip->offset, bytes);
    put(&record, JI_ZIP_END, 4);
    put(&record, 0, 4); /* disks */
    put(&record, wide ? UINT16_MAX : count, 2);
    put(&record, wide ? UINT16_MAX : count, 2);
    put(&record, wide ? UINT32_MAX : bytes, 4);
    put(&record, wide ? UINT32_MAX : zip->offset, 4);
    put(&record, 0, 2); /* no comment */
    write_record(zip, &record);
}
