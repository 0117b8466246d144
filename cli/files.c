/* Tells files apart by what they begin with, whatever they are called. */
#include "cli.h"

#include <errno.h>
#include <sys/stat.h>

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Skips comments and all that a saved graph may take for a blank, such as a byte-order mark. */
static bool takes_word(FILE *file, const char *word) {
    int c = fgetc(file);
    for (bool in_comment = false; c > 0; c = fgetc(file)) {
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (!in_comment && c < 0x80 && !strchr(" \t\r\n", c))
            break;
    }
    while (c == *word && *++word)
        c = fgetc(file);
    return !*word;
}

static bool is_graph(FILE *file) {
    rewind(file);
    return takes_word(file, "jitind") && takes_word(file, "graph");
}

/* ONNX has no signature. Writers begin with one of a model's first eight fields, and nearly all
 * with the first, its version. These are their tags in protobuf's encoding. */
static bool may_be_onnx(char first) {
    return first && strchr("\x08\x12\x1A\x22\x28\x32\x3A\x42", first);
}

static cli_file_kind kind_of(FILE *file) {
    char start[32] = "";
    size_t length = fread(start, 1, sizeof start - 1, file);
    if (!length)
        return CLI_FILE_EMPTY;
    if (begins_with(start, "\x93NUMPY"))
        return CLI_FILE_NPY;
    if (start[8] == '{' && !memcmp(start + 4, "\0\0\0\0", 4)) /* after the header's length */
        return CLI_FILE_SAFETENSORS;
    if (begins_with(start, "PK"))
        return CLI_FILE_PACKAGE;
    if (begins_with(start, "version https://git-lfs"))
        return CLI_FILE_POINTER;
    if (is_graph(file))
        return CLI_FILE_GRAPH;
    return may_be_onnx(start[0]) ? CLI_FILE_ONNX : CLI_FILE_UNKNOWN;
}

cli_exit cli_identify(const char *path, cli_file_kind *kind) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return cli_fail(CLI_EXIT_IO, "could not read '%s': it is %s", path,
                        S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    FILE *file = fopen(path, "rbe");
    if (!file)
        return cli_fail(CLI_EXIT_IO, "could not open '%s': %s", path, strerror(errno));
    *kind = kind_of(file);
    fclose(file);
    if (*kind == CLI_FILE_EMPTY)
        return cli_fail(CLI_EXIT_FORMAT, "'%s' is empty", path);
    if (*kind == CLI_FILE_POINTER)
        return cli_fail(CLI_EXIT_FORMAT,
                        "'%s' is a Git LFS pointer: get the file itself with 'git lfs pull'", path);
    return CLI_OK;
}

bool cli_is_same_file(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return a && b &&
           (strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                  first.st_dev == second.st_dev && first.st_ino == second.st_ino));
}
