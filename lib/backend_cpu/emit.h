/* Writing a kernel as C that drives the tile routines.
 *
 * Every loop nest has two loops. Each runs over the flattened points of a list of axes, and steps
 * along the last of them by a tile's length: one loop gives a tile its rows, and the other its
 * columns. A value is computed at the outermost of three stages that it can be, since libtcc hoists
 * nothing: before the loops, once for each step of the outer loop, or for each tile. */
#ifndef JI_EMIT_H
#define JI_EMIT_H

#include "backend_cpu/tile/abi.h"
#include "codegen/unit.h"

enum {
    JI_CACHED_POINTS = 1 << 20,
};

typedef struct ji_nest {
    ji_axis_list outer;
    ji_axis_list inner;
    bool outer_gives_columns;
    bool single_row; /* some index is easy to compute only a row at a time */
    bool transposed; /* some access runs down the columns, so tiles are about square */
    bool partial;    /* a tile of several rows may lack some of their columns */
    bool banded;     /* transposed loads come by bands, and tiles are single rows */
} ji_nest;

typedef enum ji_stage {
    JI_STAGE_UNIFORM, /* computed for the largest tile, so that it serves any */
    JI_STAGE_LINE,    /* one element for each point of the outer loop's step */
    JI_STAGE_TILE,
    JI_STAGES
} ji_stage;

/* A variable of the generated code that points to a tile. */
typedef struct ji_tile_value {
    const char *name;
    ji_dtype dtype; /* JI_ANY_DTYPE for a reduction's state */
    ji_stage stage;
    int32_t last_use; /* a statement's place; INT32_MAX if a later stage uses it */
    int32_t slot;     /* its offset in the scratch; -1 if it has none */
} ji_tile_value;

/* In `text`, '@' stands for the result's slot. Arithmetic is just its routine's name. */
typedef struct ji_statement {
    const char *text;
    ji_tile_value *result;
    int32_t operand_count;
    ji_tile_value **operands;
    uint32_t numbers; /* a bit for each operand of which only the first element counts */
    bool is_arithmetic;
    bool is_formula; /* arithmetic that a C compiler vectorises only in a run */
    bool is_by_rows; /* arithmetic that needs the whole of its tile, so it joins no run */
    bool has_target; /* arithmetic whose result was declared earlier */
} ji_statement;

typedef JI_ARRAY(ji_statement) ji_statements;

/* One C function with a loop nest in it. */
typedef struct ji_function {
    ji_unit *unit;
    ji_loops *l;
    ji_nest nest;
    ji_expr row; /* the variables that a tile spans, or 0 */
    ji_expr col;
    const ji_scalar *product; /* in an epilogue: the scalar that the block holds */
    ji_map natural_stages;
    ji_map uses; /* by scalar, counted when first wanted */
    ji_map values[JI_STAGES];
    ji_map spreads; /* tiles made outside the inner loop, which serve every pass */
    ji_map reloads; /* scalars that an earlier pass left in memory, to the loads that fetch them */
    ji_map bands;   /* loads, to the names of the dense rows that stand for them */
    ji_statements stages[JI_STAGES];
    ji_statements head;             /* loads and targets, which open a tile's code */
    JI_ARRAY(const char *) streams; /* where the next tile's data lies */
    ji_map fetched;                 /* the streams so far, where rows are read again */
    bool rereads_rows;     /* from the cache, so it is the next row that is worth fetching */
    bool has_slow_routine; /* in the pass so far */
    int32_t names;
} ji_function;

/* ---- generate.c */

/* Imports a routine, whose type is one of abi.h's, and returns its name. */
const char *ji_import(ji_unit *unit, const char *type, const char *name);

/* Adds a function to the unit: its header, the declarations that `body` needs, then `body`. */
void ji_add_function(ji_unit *unit, const char *header, const char *body);

/* ---- mask.c */

/* A mask as a rectangle of the tile whose first row and column the variables give. */
typedef struct ji_bounds {
    ji_expr begin[2];
    ji_expr end[2];
} ji_bounds;

bool ji_mask_bounds(ji_exprs *x, ji_expr mask, ji_expr row, ji_expr col, ji_bounds *bounds);

/* ---- nest.c */

ji_nest ji_choose_nest(ji_loops *l, const ji_kernel *k);

/* Settles the shape of the tiles for a nest whose lists are given. */
void ji_shape_tiles(ji_loops *l, ji_nest *nest, const ji_kernel *k);

static inline ji_axis ji_row_axis(const ji_nest *nest) {
    return ji_last_axis(nest->outer_gives_columns ? nest->inner : nest->outer);
}

static inline ji_axis ji_col_axis(const ji_nest *nest) {
    return ji_last_axis(nest->outer_gives_columns ? nest->outer : nest->inner);
}

/* ---- emit_value.c */

/* Emits what it takes to have the scalar as a tile of that stage. */
ji_tile_value *ji_tile_of(ji_function *f, const ji_scalar *s, ji_stage stage);
ji_stage ji_natural_stage(ji_function *f, const ji_scalar *s);
ji_map_value *ji_known_tile(ji_function *f, const ji_scalar *s, ji_stage stage);
void ji_compute_into(ji_function *f, const ji_scalar *s, ji_stage stage, ji_tile_value *target);

/* A REDUCE scalar is folded into a state within a pass, and finished after it. */
ji_tile_value *ji_start_fold(ji_function *f, const ji_scalar *s);
void ji_emit_fold(ji_function *f, const ji_scalar *s, const ji_tile_value *state);
void ji_finish_fold(ji_function *f, const ji_scalar *s, const ji_tile_value *state);

/* ---- emit_arithmetic.c */

bool ji_is_arithmetic(const ji_scalar *s);

/* Whether it is the same all along the inner loop, and can be had before that. */
bool ji_is_line(ji_function *f, const ji_scalar *s);

/* A step is a sum, difference or product of f32 tiles. A private one has one use, and no tile. */
bool ji_is_step(ji_function *f, const ji_scalar *s);
bool ji_is_private_step(ji_function *f, const ji_scalar *s);

/* With a `target`, computes into that. */
ji_tile_value *ji_emit_arithmetic(ji_function *f, const ji_scalar *s, ji_stage stage,
                                  ji_tile_value *target);

/* ---- emit_norm.c */

/* Whether it is a tile less a number for each row, which is cheaper to redo than to keep. */
bool ji_is_centring(ji_function *f, const ji_scalar *s);

/* For a sum of such distances, the place among the kernel's scalars of the sum of their squares,
 * or else -1. One routine then folds both. */
int32_t ji_find_sum_of_squares(ji_function *f, const ji_scalar *sum);
void ji_emit_moments(ji_function *f, const ji_scalar *distance, const ji_tile_value *sums,
                     const ji_tile_value *squares);

/* If a routine takes the step by rows, maybe with earlier ones, fills in that and its operands. */
bool ji_match_by_rows(ji_function *f, const ji_scalar *s, ji_statement *statement);

/* ---- emit_access.c */

typedef struct ji_place { /* where a tile lies in memory, as C expressions */
    const char *address;
    const char *row_step;
    const char *col_step;
    bool is_dense;
    const char *ahead; /* how far on the next tile lies, or NULL if that is not worth fetching */
} ji_place;

ji_linear_form ji_form_at(ji_function *f, ji_expr e, ji_stage stage);
bool ji_bounds_at(ji_function *f, ji_expr mask, ji_stage stage, const char **clip);
const char *ji_import_sized(ji_function *f, const char *type, const char *stem, ji_dtype dtype);
const char *ji_import_typed(ji_function *f, const char *type, const char *stem, ji_dtype dtype);

/* Where the inner loop may be empty, so may a buffer, and nothing is loaded ahead of it. */
bool ji_can_load_early(const ji_function *f);
ji_place ji_block_place(void);
ji_tile_value *ji_emit_load(ji_function *f, const ji_scalar *load, ji_stage stage);
ji_tile_value *ji_load_from(ji_function *f, ji_place place, ji_dtype dtype, ji_stage stage,
                            bool must_copy);

/* A tile that repeats a line, or one row of a load, made once for as many tiles as it can serve.
 * The second gives NULL if the load differs from tile to tile. */
ji_tile_value *ji_spread_line(ji_function *f, ji_tile_value *line);
ji_tile_value *ji_spread_load(ji_function *f, const ji_scalar *load);

void ji_store_to(ji_function *f, ji_place place, const ji_scalar *value, ji_stage stage);
void ji_emit_store(ji_function *f, const ji_store *store, ji_stage stage);

/* ---- emit_band.c */

/* The condition on sizes under which a nest whose outer loop gives rows is better `banded`. */
ji_expr ji_suits_bands(ji_loops *l, const ji_kernel *k, const ji_nest *nest);

/* Has each step of the outer loop begin by taking a row from each band. */
void ji_open_bands(ji_function *f);

/* ---- emit_loops.c */

ji_function ji_start_function(ji_unit *unit, ji_nest nest);

/* These give a function's body. A block's nest covers the block, and its one value goes there
 * unless `f->product` says that the block holds the product. */
const char *ji_emit_kernel_nest(ji_function *f);
const char *ji_emit_block_nest(ji_function *f, const ji_scalar *value);

/* ---- statements.c */

extern const char *const ji_shape_names[JI_STAGES];

ji_tile_value *ji_new_tile(ji_function *f, ji_dtype dtype, ji_stage stage);

/* Keeps a tile's slot for the whole of the function. */
static inline void ji_pin(ji_tile_value *value) {
    value->last_use = INT32_MAX;
}

/* Where a statement goes that needs nothing else of its own stage. */
static inline ji_statements *ji_early_code(ji_function *f, ji_stage stage) {
    return stage == JI_STAGE_TILE ? &f->head : &f->stages[stage];
}

/* Appends a statement, which may have several lines, to a stage's code. */
void ji_emit(ji_function *f, ji_statements *code, ji_tile_value *result, ji_tile_value *a,
             ji_tile_value *b, const char *format, ...) JI_PRINTF(6);
void ji_append_statements(ji_function *f, ji_statements *to, ji_statements *from);

/* Gives the tiles their slots, and prints the statements. */
const char *ji_print_statements(ji_function *f, ji_statements code);

/* ---- emit_formula.c */

/* A routine for each of the module's formulas, which is called as any arithmetic is. */
void ji_declare_formula_routines(ji_text *text, const ji_loops *l);
void ji_define_formula_routines(ji_text *text, const ji_loops *l);

/* ---- emit_contract.c, emit_sort.c */

void ji_emit_contraction(ji_generator *g, const ji_kernel *k);
void ji_emit_sort(ji_unit *unit);

#endif
