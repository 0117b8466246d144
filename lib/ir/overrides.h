/* The setting "overrides", as the compiler reads it. */
#ifndef JI_OVERRIDES_H
#define JI_OVERRIDES_H

#include "ir/graph.h"

typedef struct ji_overrides {
    const char *expressions[JI_OP_COUNT]; /* NULL for an op that is left alone */
} ji_overrides;

/* One device's overrides. Throws if any line of the setting is malformed. */
const ji_overrides *ji_read_overrides(ji_arena *arena, const char *setting, const char *device);

/* What ji_decompose must be told, beside the backend's features, to leave these ops in place. */
uint64_t ji_overrides_features(const ji_overrides *overrides);

#endif
