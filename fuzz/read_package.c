/* Fuzzes the reader of packages, up to the point where their code would be loaded.
 *
 * A change to an archive only breaks a checksum. So an input may instead be a list of members, each
 * as MARK, its name, a line end and its data, which are zipped here with the right checksums. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "aot/load/package.h"
#include "backend_cuda/backend.h"
#include "base/draft.h"
#include "base/json.h"
#include "target.h"

#define MARK "\n@@"

static ji_package *package;

static void read_gpu_plan(ji_arena *arena, JI_UNUSED const char *data, JI_UNUSED size_t bytes) {
    const ji_cuda_target gpu = {.architecture = 90, .shared_bytes = 227 << 10};
    const ji_code *code = ji_choose_gpu_code(arena, package, &gpu, 13000);
    const ji_zip_member *plan = ji_package_member(arena, package, code->plan);
    ji_plan_read(arena, code->plan, plan->data, plan->bytes, &package->manifest);
}

static void read_archive(const char *data, size_t bytes) {
    package = ji_package_from_memory(data, bytes);
    if (!fuzz_accepted(package != NULL))
        return;
    ji_safetensors *weights = ji_package_weights(package);
    if (fuzz_accepted(weights != NULL))
        fuzz_touch_tensors(weights);
    ji_graph *g = ji_package_graph(package, NULL);
    fuzz_accepted(g != NULL);
    ji_graph_free(g);
    FUZZ_CHECK(!fuzz_accepted(ji_package_load(package, NULL, NULL) != NULL));
    fuzz_in_arena(read_gpu_plan, NULL, 0);
    ji_package_free(package);
}

/* ---- Zipping */

/* The true list of files goes first in the manifest's object, where it hides any other. */
static void add_manifest(ji_zip_writer *zip, const char *data, size_t bytes) {
    ji_text text = {.arena = zip->arena};
    ji_print(&text, "{\"files\": [");
    for (int32_t i = 0; i < zip->members.count; i++) {
        const ji_zip_member *member = &zip->members.items[i];
        ji_print(&text, "%s{\"name\": ", i ? ", " : "");
        ji_print_json_string(&text, member->name);
        ji_print(&text, ", \"bytes\": %zu, \"crc32\": %u}", (size_t)member->bytes, member->crc);
    }
    ji_print(&text, "],");
    ji_text_add(&text, data + 1, bytes - 1);
    ji_zip_add(zip, JI_MANIFEST_MEMBER, text.data, text.length);
}

static void zip_and_read(ji_arena *arena, const char *data, size_t bytes) {
    static ji_draft draft = {.path = "archive"};
    draft.file = draft.file ? draft.file : memfd_create(draft.path, 0);
    FUZZ_CHECK(ftruncate(draft.file, 0) == 0 && lseek(draft.file, 0, SEEK_SET) == 0);
    ji_zip_writer zip = {arena, &draft, .is_wide = bytes % 8 == 0};
    for (const char *end = data + bytes; data < end;) {
        const char *name = data + strlen(MARK);
        const char *next = memmem(name, (size_t)(end - name), MARK, strlen(MARK));
        data = next ? next : end;
        const char *body = memchr(name, '\n', (size_t)(data - name));
        if (!body)
            continue;
        name = ji_format(arena, "%.*s", (int)(body++ - name), name);
        if (strcmp(name, JI_MANIFEST_MEMBER) == 0 && body < data)
            add_manifest(&zip, body, (size_t)(data - body));
        else
            ji_zip_add(&zip, name, body, (size_t)(data - body));
    }
    ji_zip_finish(&zip);
    char *archive = JI_NEW(arena, char, zip.offset);
    FUZZ_CHECK(pread(draft.file, archive, zip.offset, 0) == (ssize_t)zip.offset);
    read_archive(archive, zip.offset);
}

void fuzz_read(const char *data, size_t bytes) {
    if (fuzz_starts_with(data, bytes, MARK))
        fuzz_in_arena(zip_and_read, data, bytes);
    else
        read_archive(data, bytes);
}

static const char *word(int32_t index) {
    const ji_words *lists[] = {&ji_source_words, &ji_operation_words, &ji_storage_words,
                               &ji_step_words, &ji_gpu_code_words};
    for (int32_t i = 0; i < JI_COUNT(lists); index -= lists[i++]->count) {
        if (index < lists[i]->count)
            return lists[i]->items[index] ? lists[i]->items[index] : "null";
    }
    return NULL;
}

size_t fuzz_mutate(char *data, size_t bytes, size_t capacity) {
    if (fuzz_starts_with(data, bytes, MARK))
        return fuzz_mutate_text(data, bytes, capacity, word);
    return LLVMFuzzerMutate(data, bytes, capacity);
}
