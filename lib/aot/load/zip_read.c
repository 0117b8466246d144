/* Listing a ZIP archive from its central directory. Every read is checked against its end. */
#include <string.h>

#include "aot/zip.h"

enum {
    LONGEST_COMMENT = 0xffff,
    ENCRYPTED = 1,
};

typedef struct cursor {
    ji_arena *arena;
    const char *name;
    const char *data;
    uint64_t at;
    uint64_t end;
} cursor;

static _Noreturn void refuse(const cursor *c, const char *why) {
    ji_throw(c->arena, JI_ERROR_FORMAT, "'%s' is corrupt: %s", c->name, why);
}

static const char *skip(cursor *c, uint64_t bytes) {
    if (c->at > c->end || bytes > c->end - c->at)
        refuse(c, "its ZIP directory points outside it");
    c->at += bytes;
    return c->data + c->at - bytes;
}

static uint64_t take(cursor *c, int32_t width) {
    const char *bytes = skip(c, (uint64_t)width);
    uint64_t value = 0;
    while (width--)
        value = value << 8 | (uint8_t)bytes[width];
    return value;
}

static cursor moved(cursor c, uint64_t at) {
    c.at = at;
    return c;
}

static bool take_signature(cursor *c, uint32_t signature) {
    return take(c, 4) == signature;
}

/* ---- The end */

/* The end record is last, but for a comment whose length it gives. */
static uint64_t find_end(const cursor *whole) {
    for (uint64_t comment = 0; comment <= LONGEST_COMMENT; comment++) {
        if (comment + JI_ZIP_END_BYTES > whole->end)
            break;
        uint64_t at = whole->end - comment - JI_ZIP_END_BYTES;
        cursor start = moved(*whole, at);
        cursor length = moved(*whole, at + JI_ZIP_END_BYTES - 2);
        if (take_signature(&start, JI_ZIP_END) && take(&length, 2) == comment)
            return at;
    }
    ji_throw(whole->arena, JI_ERROR_FORMAT,
             "'%s' is truncated, or corrupt at its end: it has no ZIP directory", whole->name);
}

/* Moves to the first entry of the directory, and returns how many there are. */
static uint64_t find_directory(cursor *c) {
    uint64_t end = find_end(c);
    cursor locator = moved(*c, end - JI_ZIP_WIDE_LOCATOR_BYTES);
    if (end < JI_ZIP_WIDE_LOCATOR_BYTES || !take_signature(&locator, JI_ZIP_WIDE_LOCATOR)) {
        c->at = end + 10; /* past the signature and what concerns disks */
        uint64_t count = take(c, 2);
        skip(c, 4); /* the directory's size */
        c->at = take(c, 4);
        return count;
    }
    skip(&locator, 4);
    c->at = take(&locator, 8);
    if (!take_signature(c, JI_ZIP_WIDE_END))
        refuse(c, "its zip64 directory is not where it should be");
    skip(c, 28); /* the record's size, versions, and what concerns disks */
    uint64_t count = take(c, 8);
    skip(c, 8);
    c->at = take(c, 8);
    return count;
}

/* ---- Members */

/* The zip64 field holds, in order, just those numbers that did not fit. */
static void widen(cursor extra, uint64_t *numbers, int32_t count) {
    while (extra.end - extra.at >= 4) {
        uint64_t tag = take(&extra, 2);
        uint64_t length = take(&extra, 2);
        cursor field = extra;
        skip(&extra, length);
        field.end = extra.at;
        for (int32_t i = 0; i < count && tag == JI_ZIP_WIDE_FIELD; i++)
            numbers[i] = numbers[i] == UINT32_MAX ? take(&field, 8) : numbers[i];
    }
}

static const char *find_data(cursor c, const ji_zip_member *member) {
    c.at = member->offset;
    bool is_header = take_signature(&c, JI_ZIP_LOCAL);
    skip(&c, JI_ZIP_LOCAL_BYTES - 8); /* what the directory says too */
    uint64_t name_length = take(&c, 2);
    uint64_t extra_length = take(&c, 2);
    if (!is_header || name_length != strlen(member->name) ||
        memcmp(skip(&c, name_length), member->name, name_length) != 0)
        refuse(&c, "a member is not where its ZIP directory says");
    skip(&c, extra_length);
    return skip(&c, member->bytes);
}

static ji_zip_member read_entry(cursor *c) {
    if (!take_signature(c, JI_ZIP_CENTRAL))
        refuse(c, "its ZIP directory is damaged");
    skip(c, 4); /* versions */
    uint64_t flags = take(c, 2);
    uint64_t method = take(c, 2);
    skip(c, 4); /* the time */
    ji_zip_member member = {.crc = (uint32_t)take(c, 4)};
    uint64_t stored_bytes = take(c, 4);
    uint64_t bytes = take(c, 4);
    uint64_t name_length = take(c, 2);
    uint64_t extra_length = take(c, 2);
    uint64_t comment_length = take(c, 2);
    skip(c, 8); /* the disk, and attributes */
    uint64_t numbers[] = {bytes, stored_bytes, take(c, 4)};
    member.name = ji_format(c->arena, "%.*s", (int)name_length, skip(c, name_length));

    cursor extra = *c;
    skip(c, extra_length);
    extra.end = c->at;
    widen(extra, numbers, JI_COUNT(numbers));
    skip(c, comment_length);
    member.bytes = numbers[0];
    member.offset = numbers[2];
    if (method == 0 && !(flags & ENCRYPTED))
        member.data = find_data(*c, &member);
    return member;
}

ji_zip_members ji_zip_read(ji_arena *arena, const char *name, const char *data, size_t bytes) {
    cursor c = {arena, name, data, 0, bytes};
    ji_zip_members members = {0};
    for (uint64_t count = find_directory(&c); count > 0; count--)
        JI_PUSH(arena, members, read_entry(&c));
    return members;
}
