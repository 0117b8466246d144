/* The builders of reductions, scans and sorts. */
#include "ir/build.h"

#define REDUCTION(OP, name)                                                                        \
    ji_value ji_##name(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep) {   \
        return ji_record_list(g, JI_OP_##OP, JI_VALUES(x), JI_LIST(keep), count, axes);            \
    }

REDUCTION(SUM, sum)
REDUCTION(PROD, prod)
REDUCTION(MEAN, mean)
REDUCTION(AMAX, amax)
REDUCTION(AMIN, amin)
REDUCTION(ANY, any)
REDUCTION(ALL, all)
REDUCTION(LOGSUMEXP, logsumexp)

ji_value ji_var(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep,
                double correction) {
    return ji_record_list(g, JI_OP_VAR, JI_VALUES(x), JI_LIST(ji_size_real(g, correction), keep),
                          count, axes);
}

ji_value ji_std(ji_graph *g, ji_value x, int32_t count, const int64_t *axes, bool keep,
                double correction) {
    return ji_record_list(g, JI_OP_STD, JI_VALUES(x), JI_LIST(ji_size_real(g, correction), keep),
                          count, axes);
}

ji_value ji_argmax(ji_graph *g, ji_value x, int32_t axis, bool keep) {
    return ji_record(g, JI_OP_ARGMAX, JI_VALUES(x), JI_LIST(keep, axis));
}

ji_value ji_argmin(ji_graph *g, ji_value x, int32_t axis, bool keep) {
    return ji_record(g, JI_OP_ARGMIN, JI_VALUES(x), JI_LIST(keep, axis));
}

ji_value ji_max(ji_graph *g, ji_value x, int32_t axis, bool keep, ji_value *indices) {
    if (indices)
        *indices = ji_argmax(g, x, axis, keep);
    return ji_amax(g, x, JI_LIST(axis), keep);
}

ji_value ji_min(ji_graph *g, ji_value x, int32_t axis, bool keep, ji_value *indices) {
    if (indices)
        *indices = ji_argmin(g, x, axis, keep);
    return ji_amin(g, x, JI_LIST(axis), keep);
}

static ji_value record_scan(ji_graph *g, ji_op op, ji_value x, int32_t axis) {
    return ji_record(g, op, JI_VALUES(x), JI_LIST(axis));
}

ji_value ji_cumsum(ji_graph *g, ji_value x, int32_t axis) {
    return record_scan(g, JI_OP_CUMSUM, x, axis);
}

ji_value ji_cumprod(ji_graph *g, ji_value x, int32_t axis) {
    return record_scan(g, JI_OP_CUMPROD, x, axis);
}

ji_value ji_logcumsumexp(ji_graph *g, ji_value x, int32_t axis) {
    return record_scan(g, JI_OP_LOGCUMSUMEXP, x, axis);
}

ji_value ji_cummax(ji_graph *g, ji_value x, int32_t axis, ji_value *indices) {
    if (indices)
        *indices = record_scan(g, JI_OP_CUMARGMAX, x, axis);
    return record_scan(g, JI_OP_CUMMAX, x, axis);
}

ji_value ji_cummin(ji_graph *g, ji_value x, int32_t axis, ji_value *indices) {
    if (indices)
        *indices = record_scan(g, JI_OP_CUMARGMIN, x, axis);
    return record_scan(g, JI_OP_CUMMIN, x, axis);
}

static ji_value record_sort(ji_graph *g, ji_value x, int32_t axis, bool descending,
                            ji_size how_many, ji_value *indices) {
    ji_value order = ji_record(g, JI_OP_ARGSORT, JI_VALUES(x), JI_LIST(axis, descending, how_many));
    if (indices)
        *indices = order;
    return ji_gather(g, x, axis, order);
}

ji_value ji_sort(ji_graph *g, ji_value x, int32_t axis, bool descending, ji_value *indices) {
    return record_sort(g, x, axis, descending, -1, indices);
}

ji_value ji_topk(ji_graph *g, ji_value x, ji_size k, int32_t axis, bool largest,
                 ji_value *indices) {
    if (ji_is_constant(k) && k < 0)
        ji_graph_fail(g, JI_ERROR_SHAPE, "topk: k is %lld, which is negative", (long long)k);
    return record_sort(g, x, axis, largest, k, indices);
}
