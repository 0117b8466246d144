/* Copying a rectangle between two layouts. */
#ifndef JI_TILE_MOVE_H
#define JI_TILE_MOVE_H

#include "table.h"

/* Element (row, col) lies at data + row * row_step + col * col_step. Steps count bytes. */
typedef struct ji_grid {
    char *data;
    int64_t row_step;
    int64_t col_step;
} ji_grid;

static inline ji_grid ji_grid_of(const void *data, int64_t row_step, int64_t col_step, int size) {
    return (ji_grid){(char *)data, row_step * size, col_step * size};
}

/* Writes nothing but the elements of `to`, which must not overlap `from`. */
#define ji_move JI_PER_ISA(ji_move)
void ji_move(ji_grid to, ji_grid from, int64_t rows, int64_t cols, int size);

/* Row r of `to` gets `bytes` from from + indices[r] * step, or from + r * step with no indices. */
#define ji_move_rows JI_PER_ISA(ji_move_rows)
void ji_move_rows(char *to, int64_t to_step, const char *from, int64_t step, const int64_t *indices,
                  int64_t rows, int64_t bytes);

/* Repeats the low `size` bytes of `bits` over `count` elements. */
#define ji_repeat_bits JI_PER_ISA(ji_repeat_bits)
void ji_repeat_bits(void *to, uint64_t bits, int64_t count, int size);

#endif
