/* Packages that are not sound, or not for this machine, and saves that fail. */
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aot/load/package.h"
#include "package_support.h"

static int read_load_count(struct dl_phdr_info *facts, JI_UNUSED size_t size, void *count) {
    *(uint64_t *)count = facts->dlpi_adds;
    return 1;
}

/* How many shared libraries the process has ever loaded. */
static uint64_t load_count(void) {
    uint64_t count = 0;
    dl_iterate_phdr(read_load_count, &count);
    return count;
}

static void check_refused(const char *path, const char *weights, ji_status status,
                          const char *cause) {
    uint64_t before = load_count();
    test_note("expecting: %s", cause);
    CHECK(!ji_program_load(path, weights));
    CHECK_CONTAINS(ji_last_error(), cause);
    CHECK_EQUAL(ji_last_status(), status);
    CHECK_EQUAL(load_count(), before);
}

/* It also shows that check_refused would notice code being loaded. */
static void check_accepted(const char *path, const char *weights, const ji_graph *g) {
    uint64_t before = load_count();
    ji_program *program = ji_program_load(path, weights);
    test_check_small_program(program, g);
    CHECK(load_count() > before);
    ji_program_free(program);
}

static const char *write_beside(const char *path, const void *data, size_t bytes) {
    const char *copy = test_beside(path, "damaged.jip");
    test_write_file(copy, data, bytes);
    return copy;
}

/* ---- Damage */

static void check_truncations(const char *path, const char *data, size_t bytes) {
    for (size_t kept = 0; kept < bytes; kept += kept < 8 || kept + 400 > bytes ? 1 : 397) {
        CHECK(!ji_package_from_memory(data, kept));
        CHECK_CONTAINS(ji_last_error(), "is truncated");
    }
    check_refused(write_beside(path, data, bytes / 2), NULL, JI_ERROR_FORMAT,
                  "damaged.jip' is truncated");
    check_refused(write_beside(path, data, 0), NULL, JI_ERROR_FORMAT, "is truncated");
}

static const ji_zip_member *member_at(ji_package *sound, size_t offset) {
    for (int32_t i = 0; i <= sound->manifest.files.count; i++) {
        const char *name = i ? sound->manifest.files.items[i - 1].name : JI_MANIFEST_MEMBER;
        const ji_zip_member *member = ji_package_member(&sound->arena, sound, name);
        if (offset - (size_t)(member->data - sound->whole.data) < member->bytes)
            return member;
    }
    return NULL;
}

/* Some bytes of an archive, such as its dates, mean nothing. Those alone may change. */
static void check_flip(ji_package *sound, char *data, size_t offset) {
    data[offset] ^= (char)(1 << offset % 8);
    ji_package *package = ji_package_from_memory(data, sound->whole.bytes);
    data[offset] ^= (char)(1 << offset % 8);
    const ji_zip_member *member = member_at(sound, offset);
    if (package) {
        CHECK(!member && !strcmp(ji_package_manifest(package), ji_package_manifest(sound)));
    } else {
        CHECK_EQUAL(ji_last_status(), JI_ERROR_FORMAT);
        CHECK_CONTAINS(ji_last_error(), member ? member->name : "'<memory>' ");
    }
    ji_package_free(package);
}

TEST(package_that_is_truncated_or_corrupt_is_refused) {
    ji_graph *g = test_small_graph(1);
    const char *paths[] = {test_save(g, TEST_SPEC(.note = "a note")), NULL};
    paths[1] = test_edit_package(paths[0], (test_edit){.is_wide = true});
    for (int32_t i = 0; i < JI_COUNT(paths); i++) {
        check_accepted(paths[i], NULL, g);
        size_t bytes = 0;
        char *data = test_read_file(paths[i], &bytes);
        check_truncations(paths[i], data, bytes);
        ji_package *sound = ji_package_open(paths[i]);
        for (size_t offset = 0; offset < bytes; offset++) {
            if (offset % 61 == 0 || !member_at(sound, offset))
                check_flip(sound, data, offset);
        }
        ji_package_free(sound);
        *(char *)memmem(data, bytes, "\177ELF", 4) = 0;
        check_refused(write_beside(paths[i], data, bytes), NULL, JI_ERROR_FORMAT,
                      "is corrupt: the checksum of cpu/linux-");
        free(data);
    }
    ji_graph_free(g);
}

TEST(package_that_is_some_other_file_is_refused) {
    const char *path = test_path(test_folder(), "absent.jip");
    check_refused(path, NULL, JI_ERROR_IO, "absent.jip");
    check_refused(test_folder(), NULL, JI_ERROR_IO, "not a regular file");
    check_refused(NULL, NULL, JI_ERROR_ARGUMENT, "is NULL");
    static const char *const others[][2] = {
        {"jitind graph 1\nmain {\n}\n", "is not a jitind package"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
    };
    for (int32_t i = 0; i < JI_COUNT(others); i++)
        check_refused(write_beside(path, others[i][0], strlen(others[i][0])), NULL, JI_ERROR_FORMAT,
                      others[i][1]);
    CHECK(!ji_package_load(ji_package_open(path), NULL, NULL));
    CHECK_CONTAINS(ji_last_error(), "the package is NULL; the error before was: could not open");
}

/* ---- Packages whose checksums are right */

#define MANIFEST(from, to)                                                                         \
    { JI_MANIFEST_MEMBER, from, to, .is_listed = true }
#define PLAN(from, to)                                                                             \
    { "cpu/plan.json", from, to, .is_listed = true }

static const struct {
    test_edit edit;
    const char *cause;
    ji_status status; /* by default JI_ERROR_FORMAT */
} unsound[] = {
    {MANIFEST("\"version\": 1", "\"version\": 2"), "is too new", JI_ERROR_UNSUPPORTED},
    {MANIFEST(NULL, "{\"format\": \"jitind package\", \"version\": 7, \"producer\": \"jitind 9\"}"),
     "jitind 9 wrote it in version 7", JI_ERROR_UNSUPPORTED},
    {MANIFEST("\"target\": \"linux", "\"target\": \"other"),
     "is for another target: it has code for other-", JI_ERROR_UNSUPPORTED},
    {MANIFEST("\"device\": \"cpu", "\"device\": \"other"), "none for the device \"cpu\"",
     JI_ERROR_UNSUPPORTED},
    {MANIFEST(NULL, NULL), .cause = "has no manifest.json"},
    {MANIFEST("jitind package", "other"), .cause = "not that of a jitind package"},
    {MANIFEST("{", "["), .cause = "not valid JSON"},
    {MANIFEST("\"f32\"", "\"f33\""), .cause = "no dtype \"f33\""},
    {MANIFEST("\"order\": [0, 1]", "\"order\": [1, 1]"), .cause = "each axis once"},
    {MANIFEST("\"order\": [0, 1]", "\"order\": [0]"), .cause = "\"order\" must be an integer"},
    {MANIFEST("\"order\": [0, 1]", "\"unit_axis\": 2"), .cause = "\"unit_axis\" is 2, outside"},
    {MANIFEST("\"shape\": [4]", "\"shape\": [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,4]"),
     .cause = "more than 16 axes"},
    {MANIFEST("\"updates\": []", "\"updates\": [1]"), .cause = "\"update\" is 1"},
    {MANIFEST("\"weights_beside\": null", "\"weights_beside\": \"../w\""), .cause = "not a path"},
    {MANIFEST("\"constants\": 0", "\"constants\": 2000000000"), .cause = "lists no file constants"},
    {MANIFEST("\"plan\": \"cpu/", "\"plan\": \"gpu/"), .cause = "lists no file gpu/plan.json"},
    {MANIFEST("\"binaries\": [", "\"binaries\": [], \"other\": ["), .cause = "has no code"},
    {{"cpu/plan.json", NULL, NULL, .is_listed = false},
     .cause = "is corrupt: it has no cpu/plan.json"},
    {{JI_GRAPH_MEMBER, "batch", "other", .is_listed = false},
     .cause = "graph.txt is not the file that its manifest lists"},
    {{JI_WEIGHTS_MEMBER, "[4]", "[5]", .is_listed = true}, .cause = "but its shape needs 20"},
    {PLAN("\"registers\": [", "\"registers\": [0], \"other\": ["), .cause = "\"register\" is"},
    {PLAN("\"sources\": [", "\"sources\": [[\"size\", 0, 1, 0], "), .cause = "\"input\" is 1"},
    {PLAN("\"sources\": [", "\"sources\": [[\"stride\", 0, 0, 2], "), .cause = "\"axis\" is 2"},
    {PLAN("\"sources\": [", "\"sources\": [[\"number\", 0, 0, 0], "), .cause = "is not a scalar"},
    {PLAN("\"operations\": [", "\"operations\": [[\"add\", 0, 0], "), .cause = "must have 4 items"},
    {PLAN("\"operations\": [", "\"operations\": [[\"add\", 0, 0, -1], "),
     .cause = "\"register\" is -1"},
    {PLAN("\"operations\": [", "\"operations\": [[\"xor\", 0, 0, 0], "),
     .cause = "no operation \"xor\""},
    {PLAN("[\"weight\", 0", "[\"weight\", 2"), .cause = "\"slot\" is 2"},
    {PLAN("[\"weight\", 0", "[\"constant\", 0"), .cause = "\"slot\" is 0"},
    {PLAN("[\"weight\", 0", "[\"input\", 0"), .cause = "while it has no memory"},
    {PLAN("[\"prepared\", 0", "[\"prepared\", 99"), .cause = "\"slot\" is 99"},
    {PLAN("[\"prepared\", 0", "[\"temporary\", 0"), .cause = "while it has no memory"},
    {PLAN("[\"prepared\", 0", "[\"output\", 0"),
     .cause = "reserved for a buffer of the kind \"output\""},
    {PLAN("[\"input\", 0, \"f32\"", "[\"input\", 0, \"f64\""), .cause = "its buffer is f64"},
    {PLAN("\"reserve\"", "\"bind\""), .cause = "the preparation has a step \"bind\""},
    {PLAN("\"operations\": 0", "\"operations\": 1"), .cause = "outside its range 0 to 0"},
    {PLAN("\"check\", \"operations\": ", "\"check\", \"operations\": 99"),
     .cause = "\"operations\" is 99"},
    {PLAN("\"message\": [", "\"message\": [\"\", 999, "), .cause = "\"register\" is 999"},
    {PLAN("\"shape\": [", "\"shape\": [0, "), .cause = "must have rank 2"},
    {PLAN("\"kernel_0\", \"buffers\": [", "\"kernel_0\", \"buffers\": [99, "),
     .cause = "\"buffer\" is 99"},
    {PLAN("\"scratch_bytes\": ", "\"scratch_bytes\": -1, \"other\": "),
     .cause = "\"scratch_bytes\" is -1"},
    {PLAN("\"pieces\": ", "\"other\": "), .cause = "\"pieces\" must be an integer"},
    {PLAN("\"steps\": [", "\"steps\": [], \"other\": ["), .cause = "no step finds output \"y\""},
    {PLAN("\"steps\": [", "\"steps\": [{\"step\": \"extern\", \"operations\": 0, \"name\": \"f\", "
                          "\"buffers\": [0], \"results\": 0, \"shapes\": []}, "),
     .cause = "must have 1 items"},
};

TEST(package_that_is_too_new_foreign_or_malformed_is_refused) {
    ji_graph *g = test_small_graph(1);
    const char *path = test_save(g, TEST_SPEC(.note = NULL));
    for (int32_t i = 0; i < JI_COUNT(unsound); i++)
        check_refused(test_edit_package(path, unsound[i].edit), NULL,
                      unsound[i].status ? unsound[i].status : JI_ERROR_FORMAT, unsound[i].cause);
    test_edit later = MANIFEST("\"version\": 1", "\"version\": 1, \"a later field\": [{}]");
    check_accepted(test_edit_package(path, later), NULL, g);
    ji_graph_free(g);
}

TEST(package_finds_its_weights_from_another_folder) {
    ji_graph *g = test_small_graph(1);
    char before[4096];
    CHECK(getcwd(before, sizeof before) && chdir(test_folder()) == 0);
    CHECK_OK(test_try_to_save(g, "model.jip", TEST_SPEC(.weights_path = "blob")));
    ji_package *package = ji_package_open("model.jip");
    CHECK_EQUAL(chdir(before), 0);
    ji_safetensors *weights = ji_package_weights(package);
    CHECK(weights && access(ji_package_weights_path(package), R_OK) == 0);
    ji_safetensors_free(weights);
    ji_package_free(package);
    ji_graph_free(g);
}

TEST(package_that_is_missing_its_weights_is_refused) {
    ji_graph *g = test_small_graph(1);
    const char *path = test_path(test_folder(), "model.jip");
    const char *blob = test_beside(path, "blob.safetensors");
    CHECK_OK(test_try_to_save(g, path, TEST_SPEC(.weights_path = blob)));
    const char *moved = test_beside(path, "moved.safetensors");
    CHECK_EQUAL(rename(blob, moved), 0);
    check_refused(path, NULL, JI_ERROR_IO, "model.jip' is missing its weights: could not open");
    CHECK_CONTAINS(ji_last_error(), blob);
    check_refused(path, blob, JI_ERROR_IO, "is missing its weights");
    check_accepted(path, moved, g);

    const char *names[] = {"w", "b"};
    ji_tensor *t[] = {test_tensor(1, JI_F32, JI_LIST(4)), test_tensor(1, JI_F32, JI_LIST(5))};
    CHECK_OK(ji_safetensors_save(blob, 1, names, t));
    check_refused(path, NULL, JI_ERROR_ARGUMENT, "has no tensor named 'b'");
    CHECK_OK(ji_safetensors_save(blob, 2, names, t));
    check_refused(path, NULL, JI_ERROR_SHAPE, "weight \"b\" must be f32[4], but");
    CHECK_EQUAL(truncate(blob, 140), 0);
    check_refused(path, NULL, JI_ERROR_FORMAT, "blob.safetensors' is truncated");

    size_t bytes = 0;
    char *data = test_read_file(path, &bytes);
    ji_package *package = ji_package_from_memory(data, bytes);
    CHECK(!ji_package_load(package, NULL, NULL));
    CHECK_CONTAINS(ji_last_error(), "open 'blob.safetensors' and pass it");
    ji_package_free(package);
    free(data);

    ji_graph *bare = ji_graph_from_text(data = ji_graph_to_text(g));
    CHECK_ERROR(test_try_to_save(bare, path, TEST_SPEC(.note = NULL)), JI_ERROR_ARGUMENT,
                "no tensor for the weight \"w\"");
    CHECK_OK(test_try_to_save(bare, path, TEST_SPEC(.omit_weights = true)));
    check_refused(path, NULL, JI_ERROR_ARGUMENT, "it was saved without");
    check_accepted(path, moved, g);
    ji_safetensors *weights = ji_safetensors_open(moved);
    CHECK_OK(test_try_to_save(bare, path, TEST_SPEC(.weights = weights)));
    check_accepted(path, NULL, g);
    ji_safetensors_free(weights);
    ji_text_free(data);
    ji_graph_free(bare);
    ji_graph_free(g);
    test_free_tensors(JI_COUNT(t), t);
}

/* ---- Saving. This graph has no kernels, so it needs no compiler. */

static ji_graph *heavy_graph(uint64_t seed) {
    ji_tensor *w = test_tensor(seed, JI_F32, JI_LIST(16384));
    ji_graph *g = ji_graph_new();
    ji_input(g, "x", JI_F32, "n");
    ji_weight(g, "w", w);
    ji_tensor_free(w);
    return g;
}

static struct {
    const char *folder;
    const char *paths[2]; /* the package and its blob */
    char *contents[2];
    size_t bytes[2];
} old;

static void save_old_files(void) {
    old.folder = test_folder();
    old.paths[0] = test_path(old.folder, "model.jip");
    old.paths[1] = test_path(old.folder, "model.safetensors");
    ji_graph *g = heavy_graph(1);
    CHECK_OK(
        test_try_to_save(g, old.paths[0], TEST_SPEC(.weights_path = old.paths[1], .note = "old")));
    ji_graph_free(g);
    for (int32_t i = 0; i < 2; i++)
        old.contents[i] = test_read_file(old.paths[i], &old.bytes[i]);
}

static bool is_old(int32_t i) {
    size_t bytes = 0;
    char *contents = test_read_file(old.paths[i], &bytes);
    bool is_same = bytes == old.bytes[i] && !memcmp(contents, old.contents[i], bytes);
    free(contents);
    return is_same;
}

static ji_status save_new(ji_package_spec spec) {
    ji_graph *g = heavy_graph(2);
    ji_status status = test_try_to_save(g, old.paths[0], spec);
    ji_graph_free(g);
    return status;
}

static void limit_files(int bytes) {
    CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)bytes, (rlim_t)bytes}), 0);
}

static void save_to_a_full_disk(int room) {
    limit_files(room);
    CHECK_ERROR(save_new(TEST_SPEC(.note = NULL)), JI_ERROR_IO, "model.jip': File too large");
    CHECK_ERROR(save_new(TEST_SPEC(.weights_path = old.paths[1])), JI_ERROR_IO,
                room < 1000 ? "model.jip'" : "model.safetensors'");
}

static ji_status stop_before_writing(JI_UNUSED void *context, const char *step,
                                     JI_UNUSED int32_t done, JI_UNUSED int32_t total) {
    return strcmp(step, "writing") ? JI_OK : ji_set_error(JI_ERROR_CALLBACK, "interrupted");
}

TEST(package_that_fails_to_be_written_leaves_the_old_files_whole) {
    save_old_files();
    test_join(test_fork(save_to_a_full_disk, 500));
    test_join(test_fork(save_to_a_full_disk, 30000));
    CHECK_ERROR(save_new(TEST_SPEC(.weights_path = old.paths[1], .progress = stop_before_writing)),
                JI_ERROR_CALLBACK, "was stopped: interrupted");
    CHECK_ERROR(save_new(TEST_SPEC(.weights_path = test_path(old.folder, "absent/w"))), JI_ERROR_IO,
                "absent/w");
    CHECK_ERROR(save_new(TEST_SPEC(.weights_path = test_path(old.folder, "./model.jip"))),
                JI_ERROR_ARGUMENT, "both a package and its weights");
    CHECK_EQUAL(test_count_entries(old.folder), 2);
    CHECK(is_old(0) && is_old(1));
    free(old.contents[0]);
    free(old.contents[1]);
}

static volatile sig_atomic_t events_left;
static int watch;

static void die_at_last_event(JI_UNUSED int number) {
    char events[1024];
    if (read(watch, events, sizeof events) > 0 && --events_left == 0)
        raise(SIGKILL);
}

/* Returns whether the save caused that many events, and so was killed just after the last. */
static bool crash_in_save(uint32_t event, int count, const char *note) {
    test_need_fork();
    pid_t process = fork();
    if (process == 0) {
        events_left = count;
        watch = inotify_init1(IN_NONBLOCK);
        sigaction(SIGIO, &(struct sigaction){.sa_handler = die_at_last_event}, NULL);
        CHECK(inotify_add_watch(watch, old.folder, event) >= 0);
        CHECK(fcntl(watch, F_SETOWN, getpid()) == 0);
        CHECK(fcntl(watch, F_SETFL, O_ASYNC | O_NONBLOCK) == 0);
        _exit(save_new(TEST_SPEC(.weights_path = old.paths[1], .note = note)));
    }
    int status = 0;
    CHECK(waitpid(process, &status, 0) == process && (status == 0 || WTERMSIG(status) == SIGKILL));
    return status != 0;
}

TEST(package_killed_while_it_is_written_leaves_the_old_files_whole) {
    save_old_files();
    CHECK(crash_in_save(IN_MODIFY, 2, "new"));
    CHECK(is_old(0) && is_old(1));
    free(old.contents[0]);
    free(old.contents[1]);
}

TEST(package_never_meets_the_weights_of_another_after_a_crash) {
    for (int differs = 0; differs < 2; differs++) {
        int count = 0;
        for (bool has_crashed = true; has_crashed;) {
            save_old_files();
            has_crashed = crash_in_save(IN_MOVED_TO, ++count, differs ? "new" : "old");
            if (access(old.paths[0], F_OK) != 0)
                CHECK(differs && test_count_entries(old.folder) >= 2);
            else
                CHECK(!differs || is_old(0) == is_old(1));
            CHECK(has_crashed || (!is_old(1) && test_count_entries(old.folder) == 2));
            free(old.contents[0]);
            free(old.contents[1]);
        }
        CHECK(count > 2);
    }
}

TEST(package_targets_are_read_or_refused_by_name) {
    ji_graph *g = heavy_graph(1);
    static const char *const lists[][2] = {
        {"windows-x86_64:baseline + avx2, linux-aarch64,linux-aarch64:neon",
         "linux-aarch64:neon windows-x86_64:avx2 windows-x86_64:baseline "},
        {"cuda", "cuda:80 cuda:86 cuda:90 cuda:ptx80 "},
        {"cuda:90", "cuda:90 cuda:ptx80 "},
        {"cuda:120+90+100", "cuda:90 cuda:100 cuda:120 cuda:ptx100 "},
        {"cuda:ptx89,cuda:80", "cuda:80 cuda:ptx89 "},
    };
    for (int32_t i = 0; i < JI_COUNT(lists); i++) {
        ji_package *package = ji_package_open(test_save(g, TEST_SPEC(.targets = lists[i][0])));
        ji_text names = {.arena = &package->arena};
        for (int32_t j = 0; ji_package_target(package, j); j++)
            ji_print(&names, "%s ", ji_package_target(package, j));
        CHECK_CONTAINS(names.data, lists[i][1]);
        CHECK_EQUAL(names.length, strlen(lists[i][1]));
        ji_package_free(package);
    }
    check_refused(test_save(g, TEST_SPEC(.targets = "windows-x86_64:avx2")), NULL,
                  JI_ERROR_UNSUPPORTED, "it has code for windows-x86_64:avx2, and none for linux-");
    static const char *const refused[][2] = {
        {"macos", "no platform 'macos'"},
        {"cpu,", "no platform ''"},
        {"linux-aarch64:avx2", "no instruction set 'avx2', only neon"},
        {"cuda:75", "no architecture '75'"},
        {"cuda:sm_90", "such as 90"},
        {"cuda:99999999999", "no architecture"},
        {"cuda:ptx90", "no PTX"},
    };
    for (int32_t i = 0; i < JI_COUNT(refused); i++)
        CHECK_ERROR(
            test_try_to_save(g, test_path(test_folder(), "x"), TEST_SPEC(.targets = refused[i][0])),
            JI_ERROR_ARGUMENT, refused[i][1]);
    ji_graph_free(g);
}

TEST(package_with_a_bad_formula_names_it) {
    ji_settings *settings = ji_settings_new();
    CHECK_OK(ji_settings_set(settings, "overrides", "cpu:neg=a +* nonsense"));
    ji_graph *g = test_small_graph(1);
    CHECK_ERROR(test_try_to_save(g, test_path(test_folder(), "x"), TEST_SPEC(.settings = settings)),
                JI_ERROR_COMPILE, "a +* nonsense");
    ji_graph_free(g);
    ji_settings_free(settings);
}

/* ---- Memory */

static _Atomic(int64_t) allocations_left = -1;
static _Atomic(int64_t) live_blocks;

static void *allocate(JI_UNUSED void *context, size_t bytes, size_t alignment) {
    void *memory = NULL;
    if (allocations_left-- == 0 || posix_memalign(&memory, alignment, bytes) != 0)
        return NULL;
    live_blocks++;
    return memory;
}

static void release(JI_UNUSED void *context, void *memory) {
    live_blocks--;
    free(memory);
}

static bool save_and_load(const ji_graph *g, const char *path, const char *sound) {
    if (test_try_to_save(g, path, TEST_SPEC(.note = NULL)) != JI_OK)
        return false;
    ji_package *package = ji_package_open(sound);
    ji_graph *again = package ? ji_package_graph(package, NULL) : NULL;
    ji_program *program = again ? ji_package_load(package, NULL, NULL) : NULL;
    ji_program_free(program);
    ji_graph_free(again);
    ji_package_free(package);
    return program != NULL;
}

TEST(package_survives_the_failure_of_any_allocation) {
    CHECK_OK(ji_set_host(&(ji_host){sizeof(ji_host), .allocate = allocate, .release = release}));
    ji_graph *small = test_small_graph(1);
    const char *sound = test_save(small, TEST_SPEC(.note = NULL));
    const char *path = test_beside(sound, "heavy.jip");
    ji_graph *g = heavy_graph(1);
    CHECK(save_and_load(g, path, sound));
    int64_t live = live_blocks;
    int64_t spared = 0;
    for (allocations_left = 0; !save_and_load(g, path, sound); allocations_left = ++spared) {
        CHECK_EQUAL(ji_last_status(), JI_ERROR_MEMORY);
        CHECK_EQUAL(live_blocks, live);
    }
    CHECK(allocations_left == 0 && spared > 30);
    ji_graph_free(g);
    ji_graph_free(small);
}
