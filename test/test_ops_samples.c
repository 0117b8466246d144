/* The op table's rows for resizing and grid sampling. */
#include "op_table.h"

ROW(resize_nearest, EACH_WIDTH, EXACT) {
    ji_value x = IN("2, m + 1, n + 1", PLAIN);
    for (ji_alignment alignment = JI_ALIGNMENT_EDGES; alignment <= JI_ALIGNMENT_START; alignment++)
        OUT(ji_resize(g, x, -1 - alignment % 2, SIZE("3 * k"), 0, JI_FILTER_NEAREST, alignment));
}

ROW(resize_by_real_scale, ONLY(F32), NEAR(16, 4)) {
    ji_value x = IN("m, n + 1", PLAIN);
    ji_size size = SIZE("floor((n + 1) * 1.7)");
    OUT(ji_resize(g, x, 1, size, ji_size_real(g, 1.7), JI_FILTER_NEAREST, JI_ALIGNMENT_START));
    OUT(ji_resize(g, x, 1, size, ji_size_real(g, 1.7), JI_FILTER_LINEAR, JI_ALIGNMENT_EDGES));
    OUT(ji_resize(g, x, 1, 5, SIZE("k / 4"), JI_FILTER_LINEAR, JI_ALIGNMENT_START));
}

ROW(resize_image, FLOATS, NEAR(64, 4)) {
    ji_value x = IN("2, m + 1, n + 1", PLAIN);
    for (ji_filter filter = JI_FILTER_LINEAR; filter <= JI_FILTER_SMOOTH_CUBIC; filter++) {
        OUT(ji_resize(g, x, 2, SIZE("k + 2"), 0, filter, JI_ALIGNMENT_CORNERS));
        ji_value rows = ji_resize(g, x, 2, 7, 0, filter, JI_ALIGNMENT_EDGES);
        OUT(ji_resize(g, rows, 1, SIZE("k"), 0, filter, JI_ALIGNMENT_EDGES));
    }
}

/* Coordinates are in quarters, so that many points lie on an edge or half way between elements. */
ROW(grid_sample_2d, ONLY(BF16) | WIDE_FLOATS, NEAR(64, 4), .small = true) {
    ji_value x = IN("2, 2, m + 1, k + 1", PLAIN);
    ji_value grid = IN("2, 3, n, 2", COARSE);
    for (int32_t options = 0; options < 9; options++)
        OUT(ji_grid_sample(g, x, grid, options % 3, options / 3, options % 2));
}

ROW(grid_sample_1d_and_3d, ONLY(F32), NEAR(64, 4)) {
    OUT(ji_grid_sample(g, IN("m, k, 5", PLAIN), IN("m, n, 1", UNIT), JI_FILTER_CUBIC,
                       JI_PAD_REFLECT, false));
    OUT(ji_grid_sample(g, IN("1, 2, k + 1, 3, m + 1", PLAIN), IN("1, n, 3", RANGE(-1.5, 1.5)),
                       JI_FILTER_LINEAR, JI_PAD_CONSTANT, true));
}
