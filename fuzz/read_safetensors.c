/* Fuzzes the reader of safetensors files. An input that is bare JSON is a repro's manifest, in a
 * folder whose other files are fixed, so that it names no plug-in. */
#include <fcntl.h>
#include <jitind_repro.h>
#include <unistd.h>

#include "repro/repro.h"
#include "target.h"
#include "tensor/safetensors.h"

static bool is_manifest(const char *data, size_t bytes) {
    return fuzz_starts_with(data, bytes, "{\n");
}

/* seeds.py makes the folder. The file stays open, since to empty and close it waits for the disk.
 */
static void read_repro(const char *data, size_t bytes) {
    static int file;
    file = file ? file : open("repro/" JI_REPRO_MANIFEST, O_WRONLY | O_CREAT, 0600);
    FUZZ_CHECK(pwrite(file, data, bytes, 0) == (ssize_t)bytes && !ftruncate(file, (off_t)bytes));
    ji_repro *repro = ji_repro_open("repro");
    if (fuzz_accepted(repro != NULL)) {
        for (int32_t i = 0; i < repro->tensor_count; i++)
            fuzz_touch_tensor(ji_tensor_retain(repro->tensors[i]));
    }
    ji_repro_free(repro);
}

static void release_nothing(JI_UNUSED void *owner) {
}

void fuzz_read(const char *data, size_t bytes) {
    if (is_manifest(data, bytes)) {
        read_repro(data, bytes);
        return;
    }
    ji_safetensors *set = ji_safetensors_view("input", data, bytes, release_nothing, NULL);
    if (fuzz_accepted(set != NULL))
        fuzz_touch_tensors(set);
}

size_t fuzz_mutate(char *data, size_t bytes, size_t capacity) {
    if (is_manifest(data, bytes))
        return fuzz_mutate_text(data, bytes, capacity, NULL);
    return fuzz_mutate_header(data, bytes, capacity, 0, sizeof(uint64_t));
}
