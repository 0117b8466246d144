/* Turns the op table's rows into graphs and inputs, and runs the four tests of each. */
#include "op_table.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend_cpu/tile/abi.h"
#include "support_device.h"

enum {
    MOST_ROWS = 1024,
    MOST_INPUTS = 512,
    TEXT_CAPACITY = 160,
    DTYPES_PER_GPU = 3, /* of a row's, for each architecture that is only compiled for */
    SIZES_PER_GRAPH = 8 /* static sizes share graphs, since every compile has a fixed cost */
};

static const char size_names[] = "nmk";

typedef struct sizes {
    int64_t of[3];
} sizes;

/* Each size meets 0, 1 and both sides of the vector widths and of a tile. The sweep starts with
 * ones, so a program that keeps anything about its first run is caught. */
static const sizes sweep[] = {
    {{1, 1, 1}},           {{5, 3, 4}},           {{0, 3, 2}},           {{3, 0, 2}},
    {{4, 5, 0}},           {{2, 4, 3}},           {{3, 2, 5}},           {{4, 7, 1}},
    {{7, 1, 8}},           {{8, 5, 9}},           {{9, 16, 3}},          {{15, 4, 7}},
    {{16, 9, 2}},          {{17, 8, 16}},         {{31, 15, 2}},         {{33, 17, 5}},
    {{1, 33, 17}},         {{6, 31, 33}},         {{JI_TILE - 1, 2, 1}}, {{JI_TILE, 1, 3}},
    {{JI_TILE + 1, 3, 2}}, {{2, JI_TILE + 1, 3}}, {{3, 2, JI_TILE + 1}}, {{2 * JI_TILE + 3, 2, 1}},
};

static const sizes *const strided_sweep[] = {&sweep[1], &sweep[15], &sweep[20], &sweep[8]};

static bool is_swept(const op_row *row, const sizes *size) {
    return !row->small || JI_MAX(size->of[0], JI_MAX(size->of[1], size->of[2])) < JI_TILE - 1;
}

typedef struct input_recipe {
    ji_dtype dtype;
    const char *shape;
    test_values values;
    const char *limit; /* for indices */
    bool from_end;
    const sizes *size; /* NULL in a dynamic graph */
    bool strided;
    ji_value value;
} input_recipe;

struct op_case {
    const op_row *row;
    ji_graph *g;
    const sizes *size; /* of what is being recorded: NULL for named dimensions */
    bool strided;      /* likewise */
    test_random random;
    int32_t name_count;
    int32_t input_count;
    input_recipe recipes[MOST_INPUTS];
    ji_tensor *inputs[MOST_INPUTS];
};

/* ---- Sizes in text */

typedef struct text {
    char chars[TEXT_CAPACITY];
} text;

static text with_sizes(const char *pattern, const sizes *size) {
    text result = {{0}};
    size_t length = 0;
    for (const char *p = pattern; *p; p++) {
        const char *name = size ? strchr(size_names, *p) : NULL;
        CHECK(length < TEXT_CAPACITY - 24);
        if (name && !isalpha(p[1]) && (p == pattern || !isalpha(p[-1])))
            length +=
                sprintf(result.chars + length, "%lld", (long long)size->of[name - size_names]);
        else
            result.chars[length++] = *p;
    }
    return result;
}

static int32_t read_shape(const char *pattern, const sizes *size, int64_t *shape) {
    ji_graph *scratch = ji_graph_new();
    ji_value x = ji_input(scratch, "x", JI_F32, with_sizes(pattern, size).chars);
    CHECK_OK(ji_graph_status(scratch));
    int32_t rank = x->rank;
    for (int32_t axis = 0; axis < rank; axis++)
        shape[axis] = x->shape[axis];
    ji_graph_free(scratch);
    return rank;
}

/* ---- What rows call */

const op_row *op_row_of(const op_case *c) {
    return c->row;
}

static text new_name(op_case *c, const char *prefix) {
    text name;
    snprintf(name.chars, sizeof name.chars, "%s%d", prefix, c->name_count++);
    return name;
}

static ji_value add_input(op_case *c, input_recipe recipe) {
    CHECK(c->input_count < MOST_INPUTS);
    text name = new_name(c, "x");
    recipe.size = c->size;
    recipe.strided = c->strided;
    recipe.value = recipe.shape ? ji_input(c->g, name.chars, recipe.dtype,
                                           with_sizes(recipe.shape, c->size).chars)
                                : ji_input_scalar(c->g, name.chars, recipe.dtype);
    c->recipes[c->input_count++] = recipe;
    return recipe.value;
}

ji_value op_input(op_case *c, ji_dtype dtype, const char *shape, test_values values) {
    return add_input(c, (input_recipe){.dtype = dtype, .shape = shape, .values = values});
}

ji_value op_scalar(op_case *c, ji_dtype dtype, test_values values) {
    return op_input(c, dtype, NULL, values);
}

ji_value op_indices(op_case *c, ji_dtype dtype, const char *shape, const char *limit,
                    bool from_end) {
    return add_input(
        c, (input_recipe){.dtype = dtype, .shape = shape, .limit = limit, .from_end = from_end});
}

ji_value op_data(op_case *c, ji_op kind, ji_dtype dtype, const char *shape, test_values values) {
    int64_t lengths[JI_MAX_RANK];
    int32_t rank = read_shape(shape, NULL, lengths);
    test_layout layout = (test_layout)test_between(&c->random, 0, TEST_LAYOUT_COUNT - 1);
    ji_tensor *tensor = test_tensor_with(&c->random, dtype, rank, lengths,
                                         c->strided ? layout : TEST_CONTIGUOUS, values);
    text name = new_name(c, "w");
    ji_value value = kind == JI_OP_WEIGHT      ? ji_weight(c->g, name.chars, tensor)
                     : kind == JI_OP_PARAMETER ? ji_parameter(c->g, name.chars, tensor)
                                               : ji_constant(c->g, tensor);
    ji_tensor_free(tensor);
    return value;
}

ji_size op_size(op_case *c, const char *pattern) {
    return ji_size_parse(c->g, with_sizes(pattern, c->size).chars);
}

void op_output(op_case *c, ji_value value) {
    ji_output(c->g, new_name(c, "y").chars, value);
}

/* ---- Cases */

static void start_case(op_case *c, const op_row *row) {
    *c = (op_case){.row = row, .g = ji_graph_new(), .random = {strlen(row->name)}};
    CHECK(c->g);
}

static void end_case(op_case *c) {
    test_free_tensors(c->input_count, c->inputs);
    ji_graph_free(c->g);
}

static void record(op_case *c, uint32_t dtypes) {
    for (ji_dtype dtype = JI_BOOL; dtype <= JI_F64; dtype++)
        if (dtypes & (1U << dtype))
            c->row->record(c, c->g, dtype);
}

/* The first three inputs are there to bind the sizes, whatever the row does with them. */
static void start_dynamic_case(op_case *c, const op_row *row, uint32_t dtypes) {
    start_case(c, row);
    op_input(c, JI_U8, "n", PLAIN);
    op_input(c, JI_U8, "m", PLAIN);
    op_input(c, JI_U8, "k", PLAIN);
    record(c, dtypes);
    CHECK_OK(ji_graph_status(c->g));
}

static bool is_updated(const op_case *c, ji_value input) {
    for (int32_t i = 0; i < c->g->updates.count; i++)
        if (c->g->updates.items[i]->inputs[0] == input)
            return true;
    return false;
}

static ji_tensor *make_input(op_case *c, const input_recipe *recipe, const sizes *size,
                             test_layout layout) {
    int64_t shape[JI_MAX_RANK] = {0};
    test_values values = recipe->values;
    if (recipe->limit) {
        read_shape(recipe->limit, size, shape);
        values = RANGE(recipe->from_end ? (double)-shape[0] : 0, (double)shape[0] - 1);
    }
    int32_t rank = recipe->shape ? read_shape(recipe->shape, size, shape) : 0;
    if (layout == TEST_BROADCAST && is_updated(c, recipe->value))
        layout = TEST_PADDED;
    return test_tensor_with(&c->random, recipe->dtype, rank, shape, layout, values);
}

/* Makes fresh inputs. A dynamic case needs `size`; `layout_seed` is 0 for contiguous ones. */
static test_trial make_trial(op_case *c, const sizes *size, uint64_t layout_seed) {
    test_random layouts = {layout_seed};
    test_free_tensors(c->input_count, c->inputs);
    for (int32_t i = 0; i < c->input_count; i++) {
        const input_recipe *recipe = &c->recipes[i];
        test_layout layout = (test_layout)test_between(&layouts, 0, TEST_LAYOUT_COUNT - 1);
        bool strided = recipe->size ? recipe->strided : layout_seed != 0;
        c->inputs[i] = make_input(c, recipe, recipe->size ? recipe->size : size,
                                  strided ? layout : TEST_CONTIGUOUS);
    }
    if (size)
        test_note("%s with n = %lld, m = %lld, k = %lld", c->row->name, (long long)size->of[0],
                  (long long)size->of[1], (long long)size->of[2]);
    else
        test_note("%s with several sizes in one graph", c->row->name);
    return (test_trial){.graph = c->g, .inputs = c->inputs, .tolerance = c->row->tolerance};
}

/* ---- Keeping count, so that a row cannot pass by being refused everywhere */

typedef struct tally {
    int32_t tried;
    int32_t as_meant;
    char surprise[JI_ERROR_CAPACITY];
} tally;

static void count_status(tally *t, const op_row *row, ji_status status) {
    t->tried++;
    t->as_meant += status == row->refusal;
    if (status != row->refusal)
        snprintf(t->surprise, sizeof t->surprise, "%s", status ? ji_last_error() : "success");
}

static void check_tally(const tally *t) {
    if (2 * t->as_meant <= t->tried)
        FAIL("only %d of %d sizes did as the row means. The last other gave: %s", t->as_meant,
             t->tried, t->surprise);
}

static ji_status reference_status(const test_trial *trial) {
    static ji_tensor *outputs[4 * MOST_INPUTS];
    const ji_graph *g = trial->graph;
    if (ji_graph_status(g) != JI_OK)
        return ji_graph_status(g);
    CHECK(g->outputs.count <= JI_COUNT(outputs));
    ji_status status =
        ji_reference_run(g, g->inputs.count, trial->inputs, g->outputs.count, outputs);
    test_free_tensors(g->outputs.count, outputs);
    return status;
}

/* ---- The four tests */

static ji_program *compile(op_case *c) {
    ji_program *program = test_compile(c->g);
    if (!program)
        FAIL("ji_compile: %s", ji_last_error());
    return program;
}

/* The row's dtypes take turns. */
static uint32_t next_dtype(const op_row *row, int32_t *cursor) {
    do
        *cursor = (*cursor + 1) % (JI_F64 + 1);
    while (!(row->dtypes & (1U << *cursor)));
    return 1U << *cursor;
}

/* Where every compile is slow, TEST_THIN in the environment asks for fewer kernels. */
static bool is_thin(void) {
    const char *value = getenv("TEST_THIN");
    return value && *value;
}

/* Rows start their turns at different dtypes. */
static int32_t first_cursor(const op_row *row) {
    return (int32_t)(strlen(row->name) + (size_t)row->name[0]);
}

static uint32_t some_dtypes(const op_row *row, int32_t count, int32_t *cursor) {
    uint32_t dtypes = 0;
    while (count--)
        dtypes |= next_dtype(row, cursor);
    return dtypes;
}

static void run_dynamic(const void *context) {
    static op_case c;
    tally t = {0};
    const op_row *row = context;
    start_dynamic_case(&c, row, row->dtypes);
    ji_program *program = compile(&c);
    for (const sizes *size = sweep; size < sweep + JI_COUNT(sweep); size++) {
        if (!is_swept(c.row, size))
            continue;
        test_trial trial = make_trial(&c, size, 0);
        count_status(&t, c.row, test_check_program(program, &trial));
    }
    check_tally(&t);
    if (ji_counter_value(program, JI_COUNTER_COMPILES) != 1)
        FAIL("%lld compiles for one layout. The second was for: %s",
             (long long)ji_counter_value(program, JI_COUNTER_COMPILES),
             ji_program_reason(program, 1));
    if (is_thin()) {
        ji_program_free(program);
        end_case(&c);
        start_dynamic_case(&c, row, some_dtypes(row, 1, &(int32_t){first_cursor(row)}));
        program = compile(&c);
    }
    for (int32_t i = 0; i < JI_COUNT(strided_sweep); i++) {
        if (!is_swept(c.row, strided_sweep[i]))
            continue;
        test_trial trial = make_trial(&c, strided_sweep[i], 1 + i / 2);
        test_check_program(program, &trial);
    }
    ji_program_free(program);
    end_case(&c);
}

static void record_static(op_case *c, const sizes *size, uint32_t dtypes, bool strided) {
    c->size = size;
    c->strided = strided;
    record(c, dtypes);
}

static void check_static_case(op_case *c, ji_status meant) {
    test_trial trial = make_trial(c, NULL, 1);
    ji_program *program = compile(c);
    CHECK_EQUAL(test_check_program(program, &trial), meant);
    ji_program_free(program);
}

/* A size that is refused gets a graph to itself. Returns the reference's status. */
static ji_status try_alone(const op_row *row, const sizes *size, uint32_t dtypes) {
    static op_case c;
    start_case(&c, row);
    record_static(&c, size, dtypes, false);
    test_trial trial = make_trial(&c, size, 0);
    ji_status status = reference_status(&trial);
    if (ji_graph_status(c.g) != JI_OK) {
        CHECK(!ji_compile(c.g));
        CHECK_EQUAL(ji_last_status(), status);
    } else if (status != JI_OK) {
        ji_program *program = compile(&c);
        CHECK_EQUAL(test_check_program(program, &trial), status);
        ji_program_free(program);
    }
    end_case(&c);
    return status;
}

/* Each size is recorded with one dtype and contiguous inputs, and with the next and strided ones.
 */
static void run_static(const void *context) {
    static op_case c;
    const op_row *row = context;
    tally t = {0};
    int32_t cursor = 0;
    for (int32_t first = 0; first < JI_COUNT(sweep); first += SIZES_PER_GRAPH) {
        start_case(&c, row);
        for (int32_t i = first; i < JI_MIN(first + SIZES_PER_GRAPH, JI_COUNT(sweep)); i++) {
            if (!is_swept(row, &sweep[i]))
                continue;
            uint32_t dtype = next_dtype(row, &cursor);
            ji_status status = try_alone(row, &sweep[i], dtype);
            count_status(&t, row, status);
            if (status != JI_OK || row->refusal != JI_OK)
                continue;
            int32_t ahead = cursor;
            int32_t turn = (i + first_cursor(row)) % 3;
            if (!is_thin() || turn == 0)
                record_static(&c, &sweep[i], dtype, false);
            if (!is_thin() || turn == 1)
                record_static(&c, &sweep[i], next_dtype(row, &ahead), true);
        }
        if (c.name_count > 0)
            check_static_case(&c, JI_OK);
        end_case(&c);
    }
    check_tally(&t);
}

static void run_stages(const void *context) {
    static op_case c;
    const op_row *row = context;
    tally t = {0};
    int32_t cursor = 0;
    for (const sizes *size = sweep; size < sweep + JI_COUNT(sweep); size++) {
        if (!is_swept(&(op_row){.small = true}, size))
            continue;
        start_case(&c, row);
        record_static(&c, size, next_dtype(row, &cursor), false);
        test_trial trial = make_trial(&c, size, 0);
        count_status(&t, row, reference_status(&trial));
        if (ji_graph_status(c.g) == JI_OK)
            test_check_stages(&trial);
        end_case(&c);
    }
    check_tally(&t);
    start_dynamic_case(&c, row, row->dtypes);
    for (int32_t i = 0; i < 6; i++) {
        test_trial trial = make_trial(&c, &sweep[i], 0);
        test_check_stages(&trial);
    }
    end_case(&c);
}

static void run_nvrtc(const void *context) {
    static op_case c;
    const op_row *row = context;
    test_need_nvrtc();
    int32_t count = JI_MIN((__builtin_popcount(row->dtypes) + 1) / 2, DTYPES_PER_GPU);
    int32_t cursor = first_cursor(row);
    for (int32_t architecture = 80; architecture <= 90; architecture += 10) {
        start_dynamic_case(&c, row, some_dtypes(row, count, &cursor));
        test_compile_for_gpu(c.g, make_trial(&c, &sweep[1], 0).inputs, architecture);
        end_case(&c);
    }
}

/* ---- The table */

static const op_row *rows[MOST_ROWS];
static int32_t row_count;

static void register_as(const op_row *row, const char *kind, void (*run)(const void *row)) {
    text name;
    snprintf(name.chars, sizeof name.chars, "ops/%s/%s", row->name, kind);
    test_register(name.chars, run, row);
}

void op_register(const op_row *row) {
    CHECK(row_count < MOST_ROWS);
    rows[row_count++] = row;
    register_as(row, "static", run_static);
    register_as(row, "dynamic", run_dynamic);
    register_as(row, "stages", run_stages);
    register_as(row, "nvrtc", run_nvrtc);
}

void op_mark_recorded(bool recorded[JI_OP_COUNT]) {
    static op_case c;
    for (int32_t i = 0; i < row_count; i++) {
        start_dynamic_case(&c, rows[i], rows[i]->dtypes);
        for (int32_t id = 0; id < c.g->nodes.count && rows[i]->refusal == JI_OK; id++)
            recorded[c.g->nodes.items[id]->op] = true;
        end_case(&c);
    }
}
