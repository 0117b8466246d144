/* The expression pool: handles, interning, and the facts that each node carries. */
#include <string.h>

#include "ir/expr_private.h"

/* A handle holds its node's id above some bits of noise. The noise makes it all but certain that
 * `batch + 1` in C, or a handle from another graph, is refused instead of naming another node. */
#define FIRST_HANDLE (-((int64_t)1 << 61))
#define NOISE_BITS 24

enum {
    TYPICAL_SIZE = 64,
    TYPICAL_STRIDE = 4096
};

static ji_expr handle_for(const ji_exprs *x, int32_t id) {
    uint64_t noise = ((uintptr_t)x + (uint64_t)id) * 0x9e3779b97f4a7c15U >> (64 - NOISE_BITS);
    return FIRST_HANDLE + ((int64_t)id << NOISE_BITS) + (int64_t)noise;
}

int32_t ji_expr_id(ji_expr e) {
    return (int32_t)((e - FIRST_HANDLE) >> NOISE_BITS);
}

bool ji_expr_is_valid(const ji_exprs *x, ji_expr e) {
    if (ji_is_constant(e))
        return true;
    return e >= FIRST_HANDLE && (e - FIRST_HANDLE) >> NOISE_BITS < x->nodes.count &&
           x->nodes.items[ji_expr_id(e)]->self == e;
}

const ji_expr_node *ji_expr_node_of(const ji_exprs *x, ji_expr e) {
    return ji_is_constant(e) ? NULL : x->nodes.items[ji_expr_id(e)];
}

const ji_expr_node *ji_expr_match(const ji_exprs *x, ji_expr e, ji_expr_kind kind) {
    const ji_expr_node *node = ji_expr_node_of(x, e);
    return node && node->kind == kind ? node : NULL;
}

const ji_symbol *ji_expr_as_symbol(const ji_exprs *x, ji_expr e) {
    const ji_expr_node *node = ji_expr_match(x, e, JI_EXPR_SYMBOL);
    return node ? &node->symbol : NULL;
}

bool ji_expr_is_real(const ji_exprs *x, ji_expr e) {
    return !ji_is_constant(e) && ji_expr_node_of(x, e)->is_real;
}

bool ji_expr_has_index(const ji_exprs *x, ji_expr e) {
    return !ji_is_constant(e) && ji_expr_node_of(x, e)->has_index;
}

int64_t ji_expr_low(const ji_exprs *x, ji_expr e) {
    return ji_is_constant(e) ? e : ji_expr_node_of(x, e)->low;
}

int64_t ji_expr_high(const ji_exprs *x, ji_expr e) {
    return ji_is_constant(e) ? e : ji_expr_node_of(x, e)->high;
}

int64_t ji_expr_estimate(const ji_exprs *x, ji_expr e) {
    return ji_is_constant(e) ? e : ji_expr_node_of(x, e)->estimate;
}

bool ji_expr_as_double(const ji_exprs *x, ji_expr e, double *value) {
    const ji_expr_node *real = ji_expr_match(x, e, JI_EXPR_REAL);
    *value = real ? real->real : (double)e;
    return real || ji_is_constant(e);
}

ji_expr ji_expr_fold(ji_exprs *x, ji_expr_kind kind, int64_t a, int64_t b) {
    int64_t result = 0;
    if (!ji_expr_apply(kind, (int64_t[]){a, b}, &result) || !ji_is_constant(result))
        ji_throw(x->arena, JI_ERROR_SHAPE, "a size overflows");
    return result;
}

/* ---- Bounds. The two extreme integers stand for infinities. */

typedef struct range {
    int64_t low;
    int64_t high;
} range;

static const range unbounded = {INT64_MIN, INT64_MAX};

static range range_of(const ji_exprs *x, ji_expr e) {
    return (range){ji_expr_low(x, e), ji_expr_high(x, e)};
}

static bool is_infinite(int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX;
}

static int64_t add_bounds(int64_t a, int64_t b, int64_t infinity) {
    int64_t sum = 0;
    return is_infinite(a) || is_infinite(b) || __builtin_add_overflow(a, b, &sum) ? infinity : sum;
}

static int64_t multiply_bounds(int64_t a, int64_t b) {
    int64_t product = 0;
    if (a && b && (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return product;
}

static range multiply_ranges(range a, range b) {
    int64_t corners[] = {multiply_bounds(a.low, b.low), multiply_bounds(a.low, b.high),
                         multiply_bounds(a.high, b.low), multiply_bounds(a.high, b.high)};
    range product = {corners[0], corners[0]};
    for (int32_t i = 1; i < JI_COUNT(corners); i++)
        product = (range){JI_MIN(product.low, corners[i]), JI_MAX(product.high, corners[i])};
    return product;
}

static int64_t divide_bound(int64_t a, int64_t b) {
    int64_t quotient = a;
    if (!is_infinite(a))
        ji_expr_apply(JI_EXPR_FLOOR_DIV, (int64_t[]){a, b}, &quotient);
    return quotient;
}

static range divide_ranges(range a, range b) {
    if (b.low < 0 || b.high < 1)
        return unbounded;
    int64_t least = JI_MAX(b.low, 1);
    range quotient = {divide_bound(a.low, a.low < 0 ? least : b.high),
                      divide_bound(a.high, a.high < 0 ? b.high : least)};
    return b.low ? quotient : (range){JI_MIN(quotient.low, 0), JI_MAX(quotient.high, 0)};
}

static range bound_node(const ji_exprs *x, ji_expr_kind kind, int32_t count,
                        const ji_expr *operands) {
    range a = range_of(x, operands[0]);
    range b = count > 1 ? range_of(x, operands[1]) : a;
    switch (kind) {
    case JI_EXPR_SUM:
        for (int32_t i = 1; i < count; i += 2) {
            range term = multiply_ranges(range_of(x, operands[i]), range_of(x, operands[i + 1]));
            a.low = add_bounds(a.low, term.low, INT64_MIN);
            a.high = add_bounds(a.high, term.high, INT64_MAX);
        }
        return a;
    case JI_EXPR_PRODUCT:
        for (int32_t i = 1; i < count; i++)
            a = multiply_ranges(a, range_of(x, operands[i]));
        return a;
    case JI_EXPR_FLOOR_DIV:
        return divide_ranges(a, b);
    case JI_EXPR_MOD:
        if (b.low < 0)
            return unbounded;
        return (range){0, JI_MIN(a.low >= 0 ? a.high : INT64_MAX, JI_MAX(b.high - 1, 0))};
    case JI_EXPR_MIN:
        return (range){JI_MIN(a.low, b.low), JI_MIN(a.high, b.high)};
    case JI_EXPR_MAX:
        return (range){JI_MAX(a.low, b.low), JI_MAX(a.high, b.high)};
    case JI_EXPR_SELECT:
        a = range_of(x, operands[2]);
        return (range){JI_MIN(a.low, b.low), JI_MAX(a.high, b.high)};
    case JI_EXPR_NONNEGATIVE:
    case JI_EXPR_ZERO:
    case JI_EXPR_NONZERO:
    case JI_EXPR_REAL_LT:
    case JI_EXPR_REAL_LE:
        return (range){0, 1};
    default:
        return unbounded;
    }
}

static int64_t estimate_node(const ji_exprs *x, ji_expr_kind kind, int32_t count,
                             const ji_expr *operands) {
    int64_t values[3] = {0};
    for (int32_t i = 0; i < JI_MIN(count, 3); i++)
        values[i] = ji_expr_estimate(x, operands[i]);
    int64_t result = values[0];
    if (kind == JI_EXPR_SUM) {
        for (int32_t i = 1; i < count; i += 2) {
            int64_t term = multiply_bounds(operands[i], ji_expr_estimate(x, operands[i + 1]));
            result = add_bounds(result, term, INT64_MAX);
        }
    } else if (kind == JI_EXPR_PRODUCT) {
        for (int32_t i = 1; i < count; i++)
            result = multiply_bounds(result, ji_expr_estimate(x, operands[i]));
    } else if (!ji_expr_apply(kind, values, &result)) {
        result = TYPICAL_SIZE;
    }
    return result;
}

/* ---- Interning */

static ji_expr add_node(ji_exprs *x, const ji_expr_node *facts) {
    ji_expr_node *node = ji_arena_copy(x->arena, facts, 1, sizeof *node);
    node->self = handle_for(x, x->nodes.count);
    if (node->kind == JI_EXPR_SYMBOL)
        node->symbol_filter = (uint64_t)1 << (x->nodes.count % 64);
    JI_PUSH(x->arena, x->nodes, node);
    return node->self;
}

ji_expr ji_expr_intern(ji_exprs *x, ji_expr_kind kind, int32_t count, const ji_expr *operands) {
    int64_t key[2 + 2 * JI_MAX_TERMS] = {kind};
    memcpy(key + 1, operands, count * sizeof *operands);
    size_t key_bytes = (count + 1) * sizeof *key;
    const ji_map_value *known = ji_map_find(&x->interned, key, key_bytes);
    if (known && known->integer)
        return known->integer;

    range bounds = bound_node(x, kind, count, operands);
    if (bounds.low == bounds.high && ji_is_constant(bounds.low) && !is_infinite(bounds.low))
        return bounds.low;
    ji_expr_node node = {
        .kind = kind,
        .is_real = (kind > JI_EXPR_REAL && kind < JI_EXPR_REAL_LT) ||
                   (kind == JI_EXPR_SELECT && ji_expr_is_real(x, operands[1])),
        .count = count,
        .operands = ji_arena_copy(x->arena, operands, count, sizeof *operands),
        .low = bounds.low,
        .high = bounds.high,
        .estimate = estimate_node(x, kind, count, operands),
    };
    for (int32_t i = 0; i < count; i++) {
        const ji_expr_node *operand = ji_expr_node_of(x, operands[i]);
        if (operand) {
            node.has_index |= operand->has_index;
            node.has_indirect |= operand->has_indirect;
            node.symbol_filter |= operand->symbol_filter;
            node.depth = JI_MAX(node.depth, operand->depth + 1);
        }
    }
    if (!node.is_real) /* an extent such as n - 2^40 is not negative in any run that uses it */
        node.estimate = JI_MAX(node.estimate, -INT32_MAX);
    if (node.depth > JI_MAX_EXPR_DEPTH)
        ji_throw(x->arena, JI_ERROR_SHAPE, "a size expression nests more than %d deep",
                 JI_MAX_EXPR_DEPTH);
    ji_expr e = add_node(x, &node);
    ji_map_at(x->arena, &x->interned, key, key_bytes)->integer = e;
    return e;
}

ji_expr ji_expr_symbol(ji_exprs *x, ji_symbol symbol, int64_t low, int64_t high) {
    int64_t key[] = {JI_EXPR_SYMBOL, symbol.kind, symbol.axis, (intptr_t)symbol.owner};
    ji_map_value *slot = ji_map_at(x->arena, &x->interned, key, sizeof key);
    if (slot->integer)
        return slot->integer;
    int64_t typical = symbol.kind == JI_SYMBOL_STRIDE ? TYPICAL_STRIDE : TYPICAL_SIZE;
    ji_expr_node node = {
        .kind = JI_EXPR_SYMBOL,
        .has_index = symbol.kind == JI_SYMBOL_LOOP || symbol.kind == JI_SYMBOL_INDIRECT,
        .has_indirect = symbol.kind == JI_SYMBOL_INDIRECT,
        .low = low,
        .high = high,
        .estimate = JI_MIN(JI_MAX(typical, low), high),
        .symbol = symbol,
    };
    slot->integer = add_node(x, &node);
    return slot->integer;
}

ji_expr ji_expr_loop(ji_exprs *x, ji_expr extent) {
    if (extent == 1)
        return 0;
    ji_symbol symbol = {.kind = JI_SYMBOL_LOOP, .axis = x->nodes.count, .extent = extent};
    return ji_expr_symbol(x, symbol, 0, JI_MAX(ji_expr_high(x, extent), 2) - 1);
}

ji_expr ji_expr_real(ji_exprs *x, double value) {
    int64_t key[] = {JI_EXPR_REAL, ji_bits_of_real(value)};
    ji_map_value *slot = ji_map_at(x->arena, &x->interned, key, sizeof key);
    if (!slot->integer) {
        ji_expr_node node = {.kind = JI_EXPR_REAL, .is_real = true, .real = value};
        node.low = INT64_MIN;
        node.high = INT64_MAX;
        node.estimate = key[1];
        slot->integer = add_node(x, &node);
    }
    return slot->integer;
}
