/* Tensor maps, through which Hopper's bulk copy engine reads an operand.
 *
 * A map holds an address, so it is made at launch, from a recipe among the launch's sizes. Every
 * launch's sizes end with its recipes and then their count. The kernel takes its maps first. */
#ifndef JI_CUDA_TENSOR_MAP_H
#define JI_CUDA_TENSOR_MAP_H

#include "backend_cuda/driver.h"

enum {
    JI_MAP_RANK = 5, /* minor, major, and three of the batch */
    JI_MOST_MAPS = 3,
    JI_BOX_WIDTH = 64 /* the minor extent of a box, in 16-bit elements */
};

/* In elements. Packages store these words, in this order. */
typedef struct ji_map_recipe {
    int64_t usable; /* if not, or if the buffer is not aligned, the kernel does without the map */
    int64_t buffer; /* which of the launch's */
    int64_t offset;
    int64_t box_majors;
    int64_t extents[JI_MAP_RANK];
    int64_t strides[JI_MAP_RANK - 1]; /* from the major one on */
} ji_map_recipe;

enum {
    JI_RECIPE_WORDS = sizeof(ji_map_recipe) / sizeof(int64_t)
};

/* `data` is the recipe's buffer. */
bool ji_make_tensor_map(cu_tensor_map *map, const ji_map_recipe *recipe, void *data);

#endif
