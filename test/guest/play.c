/* Setting scenes up, and holding each play to the first. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "scenes.h"

bool test_is_full(void) {
    const char *full = getenv("FULL");
    return full && *full;
}

void test_register_scenes(const char *name, void (*run)(const void *scene), bool with_slow) {
    for (const test_scene *scene = test_scenes; scene->name; scene++) {
        char whole[64];
        snprintf(whole, sizeof whole, "%s/%s", name, scene->name);
        if (with_slow || !scene->is_slow)
            test_register(whole, run, scene);
    }
}

/* ---- What scenes are given */

/* Mapped before the harness forks, so that the C compiler runs once. */
static struct {
    pthread_mutex_t lock;
    size_t bytes;
    char data[1 << 20];
} * package;

__attribute__((constructor)) static void map_package(void) {
    package =
        mmap(NULL, sizeof *package, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(package != MAP_FAILED);
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&package->lock, &shared);
}

static void make_package(void) {
    ji_graph *g = test_small_graph(1);
    size_t bytes = 0;
    char *data = test_read_file(test_save(g, TEST_SPEC(.note = NULL)), &bytes);
    CHECK(bytes <= sizeof package->data);
    memcpy(package->data, data, bytes);
    package->bytes = bytes;
    free(data);
    ji_graph_free(g);
}

const void *test_shared_package(size_t *bytes) {
    static _Thread_local size_t known;
    if (!known) {
        pthread_mutex_lock(&package->lock);
        if (!package->bytes)
            make_package();
        known = package->bytes;
        pthread_mutex_unlock(&package->lock);
    }
    *bytes = known;
    return package->data;
}

/* Every third row is awkward. */
static ji_tensor *awkward_rows(int64_t rows) {
    static const double awkward[] = {0, 1e-40, -3e-39, 1.2e-38, INFINITY, 3e38};
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(rows, 12));
    for (int64_t row = 1; row < rows; row += 3)
        for (int32_t i = 0; i < JI_COUNT(awkward); i++)
            test_set(x, row * 12 + i, awkward[i]);
    return x;
}

/* A dense layer that ends in Selu, which has coefficients. */
static test_message onnx_model(void) {
    test_message model = test_onnx_dense_layer(0);
    *(char *)memmem(model.data, model.bytes, "Relu", 4) = 'S';
    return model;
}

/* ---- Plays */

test_play *test_rehearse(const test_scene *scene) {
    test_play *p = calloc(1, sizeof *p);
    CHECK(p && (p->settings = ji_settings_new()));
    CHECK_OK(ji_settings_set(p->settings, "cache", "off"));
    p->scene = scene;
    snprintf(p->folder, sizeof p->folder, "%s", test_folder());
    p->x = awkward_rows(3);
    p->tall = scene->is_slow ? awkward_rows(30000) : NULL;
    p->w = test_tensor(2, JI_F32, JI_LIST(12, 12));
    p->strided_w =
        ji_tensor_wrap(ji_tensor_data(p->w), JI_F32, JI_LIST(12, 12), (int64_t[]){1, 12});
    p->onnx = onnx_model();
    scene->run(p);
    p->expected = p->notes;
    CHECK(p->expected.count > 0);
    return p;
}

void test_perform(test_play *p) {
    p->notes.count = 0;
    p->scene->run(p);
    CHECK_EQUAL(p->notes.count, p->expected.count);
    for (int32_t i = 0; i < p->notes.count; i++) {
        if (p->notes.hashes[i] != p->expected.hashes[i])
            test_fail("test/guest/scenes.c", p->notes.lines[i], "%s got another result",
                      p->scene->name);
    }
}

void test_play_free(test_play *p) {
    test_free_tensors(4, (ji_tensor *[]){p->x, p->tall, p->strided_w, p->w});
    ji_settings_free(p->settings);
    free(p);
}
