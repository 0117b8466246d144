/* Saving and loading whole files of text, and taking them apart as editors leave them. */
#include "base/text_file.h"

#include <string.h>

#include "base/descriptor.h"
#include "base/draft.h"
#include "base/host.h"

ji_status ji_replace_file(const char *path, const void *data, size_t bytes) {
    ji_draft draft;
    bool done = ji_draft_open(&draft, path) == JI_OK &&
                ji_draft_write(&draft, data, bytes) == JI_OK && ji_draft_commit(&draft) == JI_OK;
    ji_draft_close(&draft);
    return done ? JI_OK : ji_last_status();
}

ji_status ji_save_text(const char *path, const char *text) {
    return ji_replace_file(path, text, strlen(text));
}

char *ji_load_text(const char *path) {
    ji_mapping file;
    if (ji_mapping_open(path, &file) != JI_OK)
        return NULL;
    char *text = NULL;
    if (file.bytes && memchr(file.data, '\0', file.bytes))
        ji_fail(JI_ERROR_FORMAT, "%s: the file holds a zero byte, so it is not UTF-8 text", path);
    else
        text = ji_allocate_zeroed(file.bytes + 1);
    if (text && file.bytes)
        memcpy(text, file.data, file.bytes);
    ji_mapping_close(file);
    return text;
}

char *ji_cut_line(char **rest) {
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");
    *rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
    *end = '\0';
    return line;
}

static size_t wide_blank_bytes(const char *text) {
    static const char *const blanks[] = {"\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b"};
    for (int32_t i = 0; i < JI_COUNT(blanks) && (unsigned char)*text >= 0x80; i++)
        if (strncmp(text, blanks[i], strlen(blanks[i])) == 0)
            return strlen(blanks[i]);
    return 0;
}

size_t ji_count_blanks(const char *text) {
    size_t count = 0;
    for (size_t more = 1; more; count += more) {
        char c = text[count];
        more = c == ' ' || c == '\t' || c == '\r' || c == '\n' ? 1 : wide_blank_bytes(text + count);
    }
    return count;
}
