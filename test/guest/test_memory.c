/* Running out of memory anywhere, and not using it up. */
#include <dlfcn.h>
#include <inttypes.h>
#include <jitind_custom.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "heap.h"
#include "scenes.h"

/* ---- Failing each allocation */

enum {
    QUICK_TRIALS = 25 /* of each scene, spread over its allocations */
};

static struct {
    int64_t seen;
    int64_t first; /* to fail */
    bool lasts;    /* later ones fail too, until a call has reported it */
    bool is_unreported;
} shortage;

static bool ration(bool is_allocation) {
    if (!is_allocation)
        return true;
    bool fails = shortage.seen++ == shortage.first || (shortage.lasts && shortage.is_unreported);
    shortage.is_unreported |= fails;
    return !fails;
}

/* SQLite, libc and the dynamic loader report theirs as failures to read or to load. */
static bool is_shortage(void) {
    bool was_short = shortage.is_unreported;
    shortage.is_unreported = false;
    return was_short && (ji_last_status() == JI_ERROR_MEMORY || strstr(ji_last_error(), "memory"));
}

static int64_t perform_short(test_play *p, int64_t first, bool lasts) {
    test_note("allocation %" PRId64 " fails%s", first, lasts ? ", and those after it" : "");
    shortage = (__typeof__(shortage)){.first = first, .lasts = lasts};
    test_heap_hook = ration;
    test_perform(p);
    test_heap_hook = NULL;
    while (dlerror()) /* libc keeps the loader's latest message until it has been asked again */
        continue;
    return shortage.seen;
}

static void fail_each_allocation(const void *scene) {
    if (TEST_HAS_TSAN)
        test_skip("ThreadSanitizer keeps malloc to itself");
    test_split_arenas();
    test_play *p = test_rehearse(scene);
    p->excuses = is_shortage;
    int64_t count = perform_short(p, -1, false);
    CHECK(count > 0);
    int descriptors = test_count_entries("/proc/self/fd");
    int64_t in_use = test_heap_in_use();
    int64_t stride = test_is_full() ? 1 : count / QUICK_TRIALS + 1;
    int64_t refusals = 0;
    for (int64_t first = 0; first < count; first += stride) {
        for (int lasts = 0; lasts < 2; lasts++) {
            refusals += perform_short(p, first, lasts) > first;
            if (test_heap_in_use() != in_use)
                FAIL("failing allocation %" PRId64 " leaks %" PRId64, first,
                     test_heap_in_use() - in_use);
        }
    }
    CHECK(refusals > count / stride); /* the loader's count varies a little */
    CHECK_EQUAL(test_count_entries("/proc/self/fd"), descriptors);
    printf("%" PRId64 " allocations\n", count);
    test_play_free(p);
}

TEST_TABLE(allocations) {
    test_register_scenes("allocations", fail_each_allocation, false);
}

/* ---- Cycles */

typedef struct holdings {
    int64_t heap;
    int64_t resident_kb;
    int64_t mapped_kb;
    int descriptors;
    int threads;
} holdings;

static int64_t read_field(const char *status, const char *name) {
    CHECK_CONTAINS(status, name);
    return strtoll(strstr(status, name) + strlen(name), NULL, 10);
}

/* What malloc has free is not counted as mapped: one small block above libtcc's pools keeps 800 KB
 * of it in the heap. If any of it has been touched, it still counts as resident. */
static holdings take_stock(int64_t cycles) {
    char *status = test_read_file("/proc/self/status", NULL);
    int64_t free_kb = (int64_t)mallinfo2().fordblks / 1024;
    holdings h = {.resident_kb = read_field(status, "RssAnon:"),
                  .mapped_kb = read_field(status, "VmSize:") - free_kb,
                  .descriptors = test_count_entries("/proc/self/fd"),
                  .threads = test_count_entries("/proc/self/task")};
    free(status);
    printf("after %" PRId64 " cycles: ", cycles);
    h.heap = test_heap_in_use();
    printf("%" PRId64 " blocks, %" PRId64 " KB resident, %" PRId64 " KB mapped, %d descriptors\n",
           h.heap, h.resident_kb, h.mapped_kb, h.descriptors);
    return h;
}

/* Each has code of its own. One in sixteen first has some that does not compile. */
static void cycle(int64_t number, ji_tensor *x, bool is_bad) {
    ji_graph *g = ji_graph_new();
    ji_value sum = ji_add(g, ji_input(g, "x", JI_I64, "1"), ji_int(g, number));
    ji_output(g, "y",
              is_bad ? ji_expression(g, "x + ({ int y[x]; ?", JI_VALUES(sum), JI_I64) : sum);
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_EQUAL(ji_run(program, 1, &x, 1, &y), is_bad ? JI_ERROR_COMPILE : JI_OK);
    CHECK(is_bad || *(int64_t *)ji_tensor_data(y) == number);
    ji_tensor_free(y);
    ji_program_free(program);
    ji_graph_free(g);
}

TEST(cycles_hold_memory_and_descriptors_flat) {
    enum {
        WARM_UP = 100,
        SLACK_KB = 512 /* a page for each cycle would be more */
    };
    if (TEST_HAS_ASAN || TEST_HAS_TSAN)
        test_skip("a sanitizer holds freed memory back");
    CHECK_OK(ji_settings_set(NULL, "cache", "off"));
    int64_t count = WARM_UP + (test_is_full() ? 100000 : 500);
    ji_tensor *x = ji_tensor_new(JI_I64, JI_LIST(1));
    holdings before = {0};
    for (int64_t i = 0; i < count; i++) {
        if (i == WARM_UP)
            before = take_stock(i);
        if (i % 16 == 0)
            cycle(i, x, true);
        cycle(i, x, false);
    }
    holdings after = take_stock(count);
    CHECK_EQUAL(ji_counter_value(NULL, JI_COUNTER_COMPILES), count);
    CHECK_EQUAL(after.heap, before.heap);
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.threads, before.threads);
    CHECK(after.resident_kb <= before.resident_kb + SLACK_KB);
    CHECK(after.mapped_kb <= before.mapped_kb + SLACK_KB);
    ji_tensor_free(x);
}
