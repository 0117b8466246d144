/* Opening a package: checking that it is whole, and finding its weights. No code is loaded. */
#include <inttypes.h>
#include <string.h>

#include "aot/load/package.h"
#include "tensor/safetensors.h"

#ifdef _WIN32
#define SEPARATORS "/\\:"
#else
#define SEPARATORS "/"
#endif

#define REFUSE(p, format, ...)                                                                     \
    ji_throw(&(p)->arena, JI_ERROR_FORMAT, "'%s' " format, (p)->name, __VA_ARGS__)

const ji_zip_member *ji_package_member(ji_arena *arena, const ji_package *package,
                                       const char *name) {
    const ji_map_value *found = ji_map_find(&package->members, name, strlen(name));
    if (!found)
        ji_throw(arena, JI_ERROR_FORMAT, "'%s' is malformed: its manifest lists no file %s",
                 package->name, name);
    return found->pointer;
}

const char *ji_member_title(ji_arena *arena, const ji_package *package, const char *name) {
    return ji_format(arena, "%s of '%s'", name, package->name);
}

/* ---- Checking */

static bool starts_with(ji_mapping whole, const char *start) {
    return whole.bytes >= strlen(start) && memcmp(whole.data, start, strlen(start)) == 0;
}

static void check_start(ji_package *p) {
    static const char signature[] = "PK\3\4";
    if (starts_with(p->whole, "version https://git-lfs"))
        REFUSE(p, "is a Git LFS pointer, not the package: get that with '%s'", "git lfs pull");
    if (p->whole.bytes < strlen(signature))
        REFUSE(p, "is truncated: it has only %zu bytes", p->whole.bytes);
    if (!starts_with(p->whole, signature))
        REFUSE(p, "is not a jitind package: it is %s", "not a ZIP archive");
}

static ji_map index_archive(ji_package *p) {
    ji_zip_members members = ji_zip_read(&p->arena, p->name, p->whole.data, p->whole.bytes);
    ji_map index = {0};
    uint64_t total = 0;
    for (int32_t i = 0; i < members.count; i++) {
        ji_zip_member *member = &members.items[i];
        ji_map_value *value = ji_map_at(&p->arena, &index, member->name, strlen(member->name));
        total += member->data ? member->bytes : 0;
        if (value->pointer || total > p->whole.bytes)
            REFUSE(p, "is corrupt: %s repeats another member", member->name);
        value->pointer = member;
    }
    return index;
}

static const ji_zip_member *check_member(ji_package *p, const ji_map *index, const char *name) {
    const ji_map_value *found = ji_map_find(index, name, strlen(name));
    if (!found)
        REFUSE(p, "is corrupt: it has no %s", name);
    const ji_zip_member *member = found->pointer;
    if (!member->data)
        REFUSE(p, "has %s compressed or encrypted, and a package's files must be stored (zip -0)",
               name);
    ji_map_value *checked = ji_map_at(&p->arena, &p->members, name, strlen(name));
    if (!checked->pointer && ji_crc32(0, member->data, member->bytes) != member->crc)
        REFUSE(p, "is corrupt: the checksum of %s is wrong", name);
    checked->pointer = found->pointer;
    return member;
}

static const char *member_text(ji_package *p, const char *name) {
    const ji_zip_member *member = ji_package_member(&p->arena, p, name);
    return memcpy(JI_NEW(&p->arena, char, member->bytes + 1), member->data, member->bytes);
}

static const char *path_beside(ji_package *p, const char *name) {
    const char *whole = ji_absolute_path(&p->arena, p->name);
    size_t folder = strlen(whole);
    while (folder && !strchr(SEPARATORS, whole[folder - 1]))
        folder--;
    return ji_format(&p->arena, "%.*s%s", (int)folder, whole, name);
}

/* The archive's checksums catch damage. The manifest's catch a file from another package. */
static void check_package(void *context) {
    ji_package *p = context;
    p->name = ji_format(&p->arena, "%s", p->name);
    check_start(p);
    ji_map index = index_archive(p);
    if (!ji_map_find(&index, JI_MANIFEST_MEMBER, strlen(JI_MANIFEST_MEMBER)))
        REFUSE(p, "is not a jitind package, or is corrupt: it has no %s", JI_MANIFEST_MEMBER);
    const ji_zip_member *manifest = check_member(p, &index, JI_MANIFEST_MEMBER);
    ji_manifest_read(&p->arena, ji_member_title(&p->arena, p, JI_MANIFEST_MEMBER), manifest->data,
                     manifest->bytes, &p->manifest);
    for (int32_t i = 0; i < p->manifest.files.count; i++) {
        const ji_zip_member *listed = &p->manifest.files.items[i];
        const ji_zip_member *member = check_member(p, &index, listed->name);
        if (member->bytes != listed->bytes || member->crc != listed->crc)
            REFUSE(p, "is corrupt: %s is not the file that its manifest lists", listed->name);
    }
    p->manifest_text = member_text(p, JI_MANIFEST_MEMBER);
    p->graph_text = member_text(p, JI_GRAPH_MEMBER);
    p->note = member_text(p, JI_NOTE_MEMBER);
    if (p->manifest.blob_name && !p->is_in_memory)
        p->blob_path = path_beside(p, p->manifest.blob_name);
}

/* ---- Opening */

static ji_package *new_package(const char *name) {
    ji_package *p = ji_allocate_zeroed(sizeof *p);
    if (p) {
        p->name = name;
        atomic_init(&p->references, 1);
    }
    return p;
}

static ji_package *finish_opening(ji_package *p, bool has_data) {
    if (has_data && ji_try(&p->arena, check_package, p) == JI_OK)
        return p;
    ji_package_free(p);
    return NULL;
}

ji_package *ji_package_open(const char *path) {
    if (!path) {
        ji_fail(JI_ERROR_ARGUMENT, "the path of a package is NULL");
        return NULL;
    }
    ji_package *p = new_package(path);
    return finish_opening(p, p && ji_mapping_open(path, &p->whole) == JI_OK);
}

ji_package *ji_package_from_memory(const void *data, size_t bytes) {
    if (!data) {
        ji_fail(JI_ERROR_ARGUMENT, "the data of a package is NULL");
        return NULL;
    }
    ji_package *p = new_package("<memory>");
    char *copy = p ? ji_allocate(bytes) : NULL;
    if (copy) {
        p->is_in_memory = true;
        p->whole = (ji_mapping){.data = memcpy(copy, data, bytes), .bytes = bytes};
    }
    return finish_opening(p, copy != NULL);
}

void ji_package_free(ji_package *package) {
    if (!package || atomic_fetch_sub(&package->references, 1) != 1)
        return;
    if (package->is_in_memory)
        ji_release((void *)package->whole.data);
    else
        ji_mapping_close(package->whole);
    ji_arena_free(&package->arena);
    ji_release(package);
}

/* ---- Reading */

const char *ji_package_manifest(const ji_package *package) {
    return package ? package->manifest_text : NULL;
}

const char *ji_package_graph_text(const ji_package *package) {
    return package ? package->graph_text : NULL;
}

const char *ji_package_note(const ji_package *package) {
    return package ? package->note : NULL;
}

const char *ji_package_weights_path(const ji_package *package) {
    return package ? package->blob_path : NULL;
}

const ji_ports *ji_package_ports(const ji_package *package) {
    return package ? &package->manifest.ports.described : NULL;
}

const char *ji_package_target(const ji_package *package, int32_t index) {
    bool exists = package && index >= 0 && index < package->manifest.code.count;
    return exists ? package->manifest.code.items[index].target : NULL;
}

ji_status ji_check_package(const ji_package *package) {
    if (package)
        return JI_OK;
    return ji_fail(JI_ERROR_ARGUMENT, "the package is NULL%s%s",
                   ji_last_status() ? "; the error before was: " : "", ji_last_error());
}

/* ---- Weights */

static void release_package(void *package) {
    ji_package_free(package);
}

ji_safetensors *ji_package_tensors(ji_arena *arena, ji_package *package, const char *name) {
    const ji_zip_member *member = ji_package_member(arena, package, name);
    ji_safetensors *set =
        ji_safetensors_view(ji_format(arena, "%s/%s", package->name, name), member->data,
                            member->bytes, release_package, package);
    if (!set)
        ji_rethrow(arena);
    atomic_fetch_add(&package->references, 1);
    return set;
}

static ji_safetensors *open_blob(ji_arena *arena, const ji_package *p) {
    if (p->is_in_memory)
        ji_throw(arena, JI_ERROR_ARGUMENT,
                 "a package in memory is missing its weights: open '%s' and pass it",
                 p->manifest.blob_name);
    ji_safetensors *set = ji_safetensors_open(p->blob_path);
    if (!set)
        ji_throw(arena, ji_last_status(), "'%s' is missing its weights: %s", p->name,
                 ji_last_error());
    return set;
}

typedef struct search {
    ji_arena arena;
    ji_package *package;
    ji_safetensors *found;
} search;

static void find_weights(void *context) {
    search *s = context;
    const ji_manifest *manifest = &s->package->manifest;
    if (manifest->ports.weights.count == 0)
        s->found = ji_safetensors_new(0, NULL, NULL);
    else if (manifest->has_weights)
        s->found = ji_package_tensors(&s->arena, s->package, JI_WEIGHTS_MEMBER);
    else if (manifest->blob_name)
        s->found = open_blob(&s->arena, s->package);
    else
        ji_fail(JI_ERROR_ARGUMENT,
                "'%s' is missing its weights: it was saved without, so pass them",
                s->package->name);
}

ji_safetensors *ji_package_weights(ji_package *package) {
    search s = {.package = package};
    if (ji_check_package(package) == JI_OK)
        ji_try(&s.arena, find_weights, &s);
    ji_arena_free(&s.arena);
    return s.found;
}
