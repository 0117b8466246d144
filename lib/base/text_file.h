/* Saving and loading whole files of text, and taking them apart as editors leave them. */
#ifndef JI_TEXT_FILE_H
#define JI_TEXT_FILE_H

#include <jitind.h>

/* A reader, or a crash, sees the old file or the whole new one. A link stays a link, and a file
 * keeps its permissions. */
ji_status ji_replace_file(const char *path, const void *data, size_t bytes);
ji_status ji_save_text(const char *path, const char *text);

/* The file with a terminator, for ji_release, or NULL. A zero byte is JI_ERROR_FORMAT. */
char *ji_load_text(const char *path);

/* Ends the line at `*rest` in place and returns it. Lines end in LF, CRLF or CR. After the last,
 * `*rest` is NULL. */
char *ji_cut_line(char **rest);

/* How many bytes of blanks the text starts with. Editors leave byte-order marks, and pasted text
 * brings no-break and zero-width spaces, so those count too. */
size_t ji_count_blanks(const char *text);

#endif
