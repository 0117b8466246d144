/* The words of the stored format. Packages exist that hold them, so none may ever change. */
#include "aot/format.h"

#define WORDS(what, items)                                                                         \
    { what, JI_COUNT(items), items }

static const char *const sources[] = {
    [JI_SYMBOL_AXIS] = "size",
    [JI_SYMBOL_STRIDE] = "stride",
    [JI_SYMBOL_NUMBER] = "number",
};

static const char *const operations[] = {
    [JI_EXPR_SUM] = "add",
    [JI_EXPR_PRODUCT] = "mul",
    [JI_EXPR_FLOOR_DIV] = "floor_div",
    [JI_EXPR_MOD] = "mod",
    [JI_EXPR_MIN] = "min",
    [JI_EXPR_MAX] = "max",
    [JI_EXPR_NONNEGATIVE] = "nonnegative",
    [JI_EXPR_ZERO] = "zero",
    [JI_EXPR_NONZERO] = "nonzero",
    [JI_EXPR_SELECT] = "select",
    [JI_EXPR_TO_REAL] = "to_real",
    [JI_EXPR_REAL_ADD] = "real_add",
    [JI_EXPR_REAL_SUB] = "real_sub",
    [JI_EXPR_REAL_MUL] = "real_mul",
    [JI_EXPR_REAL_DIV] = "real_div",
    [JI_EXPR_REAL_POW] = "real_pow",
    [JI_EXPR_REAL_MIN] = "real_min",
    [JI_EXPR_REAL_MAX] = "real_max",
    [JI_EXPR_REAL_SQRT] = "real_sqrt",
    [JI_EXPR_REAL_LT] = "real_lt",
    [JI_EXPR_REAL_LE] = "real_le",
    [JI_EXPR_FLOOR] = "floor",
    [JI_EXPR_CEIL] = "ceil",
    [JI_EXPR_TRUNC] = "trunc",
    [JI_EXPR_ROUND] = "round",
};

static const char *const storages[] = {
    [JI_STORAGE_INPUT] = "input",         [JI_STORAGE_WEIGHT] = "weight",
    [JI_STORAGE_CONSTANT] = "constant",   [JI_STORAGE_OUTPUT] = "output",
    [JI_STORAGE_TEMPORARY] = "temporary", [JI_STORAGE_PREPARED] = "prepared",
};

static const char *const steps[] = {
    [JI_STEP_CHECK] = "check",   [JI_STEP_OUTPUT] = "output", [JI_STEP_RESERVE] = "reserve",
    [JI_STEP_LAUNCH] = "launch", [JI_STEP_BIND] = "bind",     [JI_STEP_EXTERN] = "extern",
};

static const char *const gpu_codes[] = {
    [JI_GPU_CUBIN] = "cubin",
    [JI_GPU_SPECIFIC] = "specific cubin",
    [JI_GPU_PTX] = "ptx",
};

const ji_words ji_source_words = WORDS("source", sources);
const ji_words ji_operation_words = WORDS("operation", operations);
const ji_words ji_storage_words = WORDS("storage", storages);
const ji_words ji_step_words = WORDS("step", steps);
const ji_words ji_gpu_code_words = WORDS("kind of GPU code", gpu_codes);

int32_t ji_operand_count(ji_expr_kind kind) {
    switch (kind) {
    case JI_EXPR_NONNEGATIVE:
    case JI_EXPR_ZERO:
    case JI_EXPR_NONZERO:
    case JI_EXPR_TO_REAL:
    case JI_EXPR_REAL_SQRT:
    case JI_EXPR_FLOOR:
    case JI_EXPR_CEIL:
    case JI_EXPR_TRUNC:
    case JI_EXPR_ROUND:
        return 1;
    case JI_EXPR_SELECT:
        return 3;
    default:
        return 2;
    }
}

const char *ji_isa_word(const ji_platform *platform, ji_isa isa) {
    return platform == &ji_platforms[JI_LINUX_AARCH64] ? "neon" : ji_isa_name(isa);
}

const char *ji_cpu_target_name(ji_arena *arena, const ji_platform *platform, ji_isa isa) {
    return ji_format(arena, "%s:%s", platform->name, ji_isa_word(platform, isa));
}
