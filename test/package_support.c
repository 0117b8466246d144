/* What the tests of packages share. */
#include "package_support.h"

#include <stdlib.h>

#include "aot/load/package.h"
#include "base/draft.h"

ji_status test_try_to_save(const ji_graph *g, const char *path, ji_package_spec spec) {
    spec.targets = spec.targets ? spec.targets : "cpu:baseline";
    return ji_package_save(g, path, &spec);
}

const char *test_save(const ji_graph *g, ji_package_spec spec) {
    const char *path = test_path(test_folder(), "model.jip");
    CHECK_OK(test_try_to_save(g, path, spec));
    return path;
}

const char *test_beside(const char *path, const char *name) {
    char *folder = strdup(path);
    *strrchr(folder, '/') = '\0';
    const char *beside = test_path(folder, name);
    free(folder);
    return beside;
}

ji_graph *test_small_graph(uint64_t seed) {
    ji_tensor *data[] = {test_tensor(seed, JI_F32, JI_LIST(4)),
                         test_tensor(seed + 100, JI_F32, JI_LIST(4))};
    ji_graph *g = ji_graph_new();
    ji_dim(g, "batch", 1, 8);
    ji_value x = ji_input(g, "x", JI_F32, "batch, 4");
    ji_value scaled = ji_mul(g, x, ji_neg(g, ji_weight(g, "w", data[0])));
    ji_output(g, "y", ji_add(g, scaled, ji_parameter(g, "b", data[1])));
    test_free_tensors(JI_COUNT(data), data);
    return g;
}

void test_check_small_program(ji_program *program, const ji_graph *g) {
    if (!program)
        FAIL("%s", ji_last_error());
    ji_tensor *x = test_tensor(7, JI_F32, JI_LIST(3, 4));
    CHECK_OK(test_check_program(program, &(test_trial){g, &x, .tolerance = TEST_CLOSE}));
    ji_tensor_free(x);
}

/* ---- Editing */

typedef struct editing {
    ji_arena arena;
    ji_package *package;
    test_edit edit;
    ji_draft draft;
} editing;

static ji_text edited(editing *e, const char *name, const char *data, size_t bytes) {
    ji_text text = {.arena = &e->arena};
    const char *from = e->edit.from;
    if (!e->edit.member || strcmp(name, e->edit.member) != 0) {
        ji_text_add(&text, data, bytes);
        return text;
    }
    const char *found = from ? memmem(data, bytes, from, strlen(from)) : data;
    if (!found)
        FAIL("%s has no %s", name, from);
    const char *after = from ? found + strlen(from) : data + bytes;
    ji_text_add(&text, data, (size_t)(found - data));
    ji_print(&text, "%s", e->edit.to);
    ji_text_add(&text, after, (size_t)(data + bytes - after));
    return text;
}

static void write_edited(void *context) {
    editing *e = context;
    ji_zip_writer zip = {&e->arena, &e->draft, .is_wide = e->edit.is_wide};
    ji_manifest manifest = e->package->manifest;
    for (int32_t i = 0; i < manifest.files.count; i++) {
        const char *name = manifest.files.items[i].name;
        const ji_zip_member *member = ji_package_member(&e->arena, e->package, name);
        if (e->edit.member && !e->edit.to && strcmp(name, e->edit.member) == 0)
            continue;
        ji_text text = edited(e, name, member->data, member->bytes);
        ji_zip_add(&zip, name, text.data, text.length);
    }
    manifest.files = e->edit.is_listed ? zip.members : manifest.files;
    ji_text text = {.arena = &e->arena};
    ji_manifest_write(&text, &manifest);
    if (e->edit.to || !e->edit.member || strcmp(e->edit.member, JI_MANIFEST_MEMBER) != 0) {
        text = edited(e, JI_MANIFEST_MEMBER, text.data, text.length);
        ji_zip_add(&zip, JI_MANIFEST_MEMBER, text.data, text.length);
    }
    ji_zip_finish(&zip);
}

const char *test_edit_package(const char *path, test_edit edit) {
    const char *copy = test_beside(path, "edited.jip");
    editing e = {.package = ji_package_open(path), .edit = edit};
    CHECK(e.package);
    CHECK_OK(ji_draft_open(&e.draft, copy));
    CHECK_OK(ji_try(&e.arena, write_edited, &e));
    CHECK_OK(ji_draft_commit(&e.draft));
    ji_package_free(e.package);
    ji_arena_free(&e.arena);
    return copy;
}
