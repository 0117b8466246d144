/* How DLPack's tensors travel between Python libraries. Names and layouts are the standard's. */
#ifndef JI_PYTHON_CAPSULES_H
#define JI_PYTHON_CAPSULES_H

#include "native.h"

#include "tensor/dlpack.h"

#define JI_PY_CAPSULE "dltensor_versioned"
#define JI_PY_OLD_CAPSULE "dltensor"

/* What came before DLPack 1.0, and some libraries still speak. */
typedef struct DLManagedTensor {
    DLTensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;

/* DLPackExchangeAPI. Its functions return 0, or else set an exception. */
struct ji_py_exchange {
    uint32_t major;
    uint32_t minor;
    const ji_py_exchange *older;
    void *allocate;
    int (*from_object)(void *object, DLManagedTensorVersioned **managed);
    int (*to_object)(DLManagedTensorVersioned *managed, void **object);
    int (*view_object)(void *object, DLTensor *view); /* may be NULL */
    int (*current_stream)(int32_t device_type, int32_t device_index, void **stream);
};

#endif
