/* Scenes: short uses of each part of the library, which tests play in awkward hosts.
 *
 * A scene notes all that it gets, and a play must get what the scene did in a plain host. Scenes
 * themselves neither allocate nor compute with floats, so whatever is seen is the library's doing.
 */
#ifndef TEST_GUEST_SCENES_H
#define TEST_GUEST_SCENES_H

#include <limits.h>

#include "../onnx_writer.h"
#include "../package_support.h"
#include "base/host.h"

typedef struct test_notes {
    int32_t count;
    uint64_t hashes[32];
    int lines[32]; /* of scenes.c */
} test_notes;

typedef struct test_play {
    const struct test_scene *scene;
    char folder[PATH_MAX / 2];
    ji_settings *settings; /* with the cache off */
    ji_tensor *x;          /* f32[3, 12], with subnormals, zeros and infinities */
    ji_tensor *tall;       /* likewise, with rows enough for several threads */
    ji_tensor *w;          /* f32[12, 12] */
    ji_tensor *strided_w;
    test_message onnx;
    test_notes notes;
    test_notes expected;

    /* If not NULL, is told of a call that failed, and may have it made again. */
    bool (*excuses)(void);
} test_play;

typedef struct test_scene {
    const char *name;
    void (*run)(test_play *p);
    bool is_slow; /* it uses a C compiler or nvrtc, or a large tensor */
} test_scene;

extern const test_scene test_scenes[]; /* the last has no name */

/* Sets up a scene, and plays it once to learn what it gets. */
test_play *test_rehearse(const test_scene *scene);
void test_perform(test_play *p);
void test_play_free(test_play *p);

/* Registers "NAME/SCENE" for each scene. The scene is the test's row. */
void test_register_scenes(const char *name, void (*run)(const void *scene), bool with_slow);

/* A package of test_small_graph(1), made once for all the tests. */
const void *test_shared_package(size_t *bytes);

bool test_is_full(void); /* whether FULL is set */

#endif
