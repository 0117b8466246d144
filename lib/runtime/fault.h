/* What kernels on any device leave behind when they meet bad data. */
#ifndef JI_FAULT_H
#define JI_FAULT_H

#include <inttypes.h>

#include "backend_cpu/tile/abi.h"
#include "base/host.h"

static inline ji_status ji_report_fault(const ji_fault *fault) {
    if (fault->kind == JI_FAULT_DIVISOR)
        return ji_fail(JI_ERROR_ARITHMETIC, "integer division by zero");
    return ji_fail(JI_ERROR_INDEX, "index %" PRId64 " is out of range for an axis of size %" PRId64,
                   fault->index, fault->limit);
}

#endif
