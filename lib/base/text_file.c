/* Saving and loading whole files of text. */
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
