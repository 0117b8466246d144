/* Making a tensor map from its recipe. */
#include "backend_cuda/tensor_map.h"

enum {
    ELEMENT_BYTES = 2,
    ALIGNMENT = 16
};

bool ji_make_tensor_map(cu_tensor_map *map, const ji_map_recipe *recipe, void *data) {
    *map = (cu_tensor_map){0};
    if (!recipe->usable || (uintptr_t)data % ALIGNMENT != 0)
        return true;
    const uint32_t box[JI_MAP_RANK] = {JI_BOX_WIDTH, (uint32_t)recipe->box_majors, 1, 1, 1};
    const uint32_t steps[JI_MAP_RANK] = {1, 1, 1, 1, 1};
    uint64_t strides[JI_MAP_RANK - 1];
    for (int32_t i = 0; i < JI_COUNT(strides); i++)
        strides[i] = (uint64_t)recipe->strides[i] * ELEMENT_BYTES;
    return JI_CU(TensorMapEncodeTiled, map, CU_MAP_UINT16, JI_MAP_RANK,
                 (char *)data + recipe->offset * ELEMENT_BYTES, (const uint64_t *)recipe->extents,
                 strides, box, steps, CU_MAP_NOT_INTERLEAVED, CU_MAP_SWIZZLE_128,
                 CU_MAP_PROMOTE_256, CU_MAP_FILL_ZEROS);
}
