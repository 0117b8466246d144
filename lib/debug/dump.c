/* Writing the stages of a compile to files. */
#include "debug/dump.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"

/* A folder that cannot be made shows when the file cannot be opened. */
static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

void ji_dump(const char *folder, ji_digest key, const char *name, const ji_text *text) {
    ji_text path = {.arena = text->arena};
    ji_print(&path, "%s/%016" PRIx64 "/%s", folder, key.high, name);
    make_parents(path.data);
    int file = open(path.data, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    ji_status status = file < 0 ? ji_fail_io("write the dump", path.data)
                                : ji_write_all(file, path.data, ji_text_string(text), text->length);
    if (file >= 0)
        close(file);
    if (status != JI_OK)
        ji_rethrow(text->arena);
}
