/* A plan as one block of memory. */
#include "runtime/plan.h"

#include <string.h>

/* Each table is its count, then its items, both padded to this. */
enum {
    GRAIN = 8
};

static size_t table_bytes(int64_t count, size_t size) {
    return GRAIN + ((size_t)count * size + GRAIN - 1) / GRAIN * GRAIN;
}

static char *put_table(char *at, const void *items, int64_t count, size_t size) {
    memcpy(at, &count, GRAIN);
    if (count)
        memcpy(at + GRAIN, items, (size_t)count * size);
    return at + table_bytes(count, size);
}

void *ji_plan_pack(const ji_plan *plan, size_t *bytes) {
    *bytes = 0;
#define MEASURE(type, name) *bytes += table_bytes(plan->name.count, sizeof(type));
    JI_PLAN_TABLES(MEASURE)
    char *block = ji_allocate_zeroed(*bytes);
    if (!block)
        return NULL;
    char *at = block;
#define PUT(type, name) at = put_table(at, plan->name.items, plan->name.count, sizeof(type));
    JI_PLAN_TABLES(PUT)
    return at - *bytes;
}

typedef struct reader {
    char *at;
    size_t left;
    bool failed;
} reader;

static void *take_table(reader *r, int32_t *count, size_t size) {
    int64_t stored = -1;
    if (r->left >= GRAIN)
        memcpy(&stored, r->at, GRAIN);
    r->failed |= stored < 0 || stored > INT32_MAX || table_bytes(stored, size) > r->left;
    if (r->failed)
        return NULL;
    char *items = r->at + GRAIN;
    *count = (int32_t)stored;
    r->at += table_bytes(stored, size);
    r->left -= table_bytes(stored, size);
    return items;
}

bool ji_plan_unpack(ji_plan *plan, void *block, size_t bytes) {
    reader r = {block, bytes, false};
    *plan = (ji_plan){0};
#define TAKE(type, name) plan->name.items = take_table(&r, &plan->name.count, sizeof(type));
    JI_PLAN_TABLES(TAKE)
    return !r.failed && r.left == 0;
}

static bool has_launch(int32_t count, const ji_step *steps) {
    for (int32_t i = 0; i < count; i++) {
        if (steps[i].kind == JI_STEP_LAUNCH)
            return true;
    }
    return false;
}

bool ji_plan_has_launches(const ji_plan *plan) {
    return has_launch(plan->preparation.count, plan->preparation.items) ||
           has_launch(plan->steps.count, plan->steps.items);
}
