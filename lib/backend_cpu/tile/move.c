/* Copies a rectangle between two layouts, by the quickest way that their steps allow.
 * A run that is no whole number of vectors ends with one that overlaps the one before. */
#include "move.h"
#include "vector.h"

#define CONSTANT_SIZE(size, function, ...)                                                         \
    ((size) == 4   ? function(__VA_ARGS__, 4)                                                      \
     : (size) == 8 ? function(__VA_ARGS__, 8)                                                      \
     : (size) == 2 ? function(__VA_ARGS__, 2)                                                      \
                   : function(__VA_ARGS__, 1))

JI_INLINE int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

JI_INLINE ji_grid flipped(ji_grid grid) {
    return (ji_grid){grid.data, grid.col_step, grid.row_step};
}

JI_INLINE char *element(ji_grid grid, int64_t row, int64_t col) {
    return grid.data + (row * grid.row_step + col * grid.col_step);
}

/* ---- Dense rows. */

/* Compilers may copy memory in less than whole vectors unless they are told. */
JI_INLINE void copy_piece(char *to, const char *from, int64_t bytes) {
    if (bytes < JI_VECTOR_BYTES) {
        __builtin_memcpy(to, from, bytes);
        return;
    }
    JI_UNROLL for (int64_t at = 0; at < bytes; at += JI_VECTOR_BYTES) {
        ji_store_bits(to + at, ji_load_bits(from + at));
    }
}

typedef struct row_move {
    char *to;
    int64_t to_step;
    const char *from;
    int64_t step;
    const int64_t *indices;
    int64_t rows;
    int64_t bytes;
} row_move;

/* A row is one or two pieces long, or with `any_length` at least two. */
JI_INLINE void move_pieces(row_move m, int64_t piece, bool any_length) {
    const int64_t last = m.bytes - piece;
    for (int64_t row = 0; row < m.rows; row++) {
        const char *from = m.from + (JI_RARELY(m.indices) ? m.indices[row] : row) * m.step;
        char *to = m.to + row * m.to_step;
        copy_piece(to, from, piece);
        for (int64_t at = piece; any_length && at < last; at += piece)
            copy_piece(to + at, from + at, piece);
        copy_piece(to + last, from + last, piece);
    }
}

void ji_move_rows(char *to, int64_t to_step, const char *from, int64_t step, const int64_t *indices,
                  int64_t rows, int64_t bytes) {
    row_move m = {to, to_step, from, step, indices, rows, bytes};
    if (bytes > 128)
        move_pieces(m, 64, true);
    else if (bytes > 64)
        move_pieces(m, 64, false);
    else if (bytes > 32)
        move_pieces(m, 32, false);
    else if (bytes > 16)
        move_pieces(m, 16, false);
    else if (bytes >= 8)
        move_pieces(m, 8, false);
    else if (bytes >= 4)
        move_pieces(m, 4, false);
    else if (bytes >= 2)
        move_pieces(m, 2, false);
    else
        move_pieces(m, 1, false);
}

/* ---- Rows of one repeated element. */

JI_INLINE ji_bits repeated(uint64_t bits, int size) {
    if (size == 8)
        return (ji_bits)ji_splat_u64(bits);
    if (size == 4)
        return (ji_bits)ji_splat_u32((uint32_t)bits);
    return size == 2 ? (ji_bits)ji_splat_u16((uint16_t)bits) : (ji_bits)ji_splat_u8((uint8_t)bits);
}

JI_INLINE void repeat(char *to, uint64_t bits, int64_t count, int size) {
    ji_bits v = repeated(bits, size);
    int64_t last = count * size - JI_VECTOR_BYTES;
    if (last < 0) {
        ji_store_part(to, v, count, size);
        return;
    }
    for (int64_t at = 0; at < last; at += JI_VECTOR_BYTES)
        ji_store_bits(to + at, v);
    ji_store_bits(to + last, v);
}

void ji_repeat_bits(void *to, uint64_t bits, int64_t count, int size) {
    CONSTANT_SIZE(size, repeat, to, bits, count);
}

JI_INLINE void repeat_rows(ji_grid to, ji_grid from, int64_t rows, int64_t cols, int size) {
    for (int64_t row = 0; row < rows; row++) {
        uint64_t bits = 0;
        __builtin_memcpy(&bits, element(from, row, 0), size);
        repeat(element(to, row, 0), bits, cols, size);
    }
}

/* ---- Shuffles of 32-bit elements into dense rows of at least one vector. */

#define EVERY_SECOND(i, lanes) (2 * (i) + ((i) >= (lanes) / 2))

/* The step is -1 or 2. No load passes the last element that is wanted. */
JI_INLINE ji_vf32 shuffled(const float *row, int64_t col, bool reverse) {
    if (reverse) {
        ji_vf32 v = ji_load_f32(row - col - (JI_LANES - 1));
        return JI_SHUFFLE(v, v, JI_DOWN_FROM, JI_LANES - 1);
    }
    const float *first = row + 2 * col;
    return JI_SHUFFLE(ji_load_f32(first), ji_load_f32(first + JI_LANES - 1), EVERY_SECOND,
                      JI_LANES);
}

JI_INLINE void shuffle_rows(ji_grid to, ji_grid from, int64_t rows, int64_t cols, bool reverse) {
    for (int64_t row = 0; row < rows; row++) {
        float *target = (float *)element(to, row, 0);
        const float *source = (const float *)element(from, row, 0);
        for (int64_t col = 0; col < cols - JI_LANES; col += JI_LANES)
            ji_store_f32(target + col, shuffled(source, col, reverse));
        ji_store_f32(target + cols - JI_LANES, shuffled(source, cols - JI_LANES, reverse));
    }
}

/* Reads `cols` dense columns of `rows` elements, and writes them as dense rows. */
JI_INLINE void transpose_block(char *to, int64_t row_step, const char *from, int64_t col_step,
                               int64_t rows, int64_t cols) {
    ji_vf32 block[JI_LANES];
    JI_UNROLL for (int i = 0; i < JI_LANES; i++) {
        const float *column = (const float *)(from + (i < cols ? i : 0) * col_step);
        block[i] = rows == JI_LANES ? ji_load_f32(column) : ji_load_part_f32(column, rows);
    }
    ji_transpose_f32(block);
    JI_UNROLL for (int i = 0; i < JI_LANES; i++) {
        if (i < rows && cols == JI_LANES)
            ji_store_f32((float *)(to + i * row_step), block[i]);
        else if (i < rows)
            ji_store_part_f32((float *)(to + i * row_step), block[i], cols);
    }
}

JI_INLINE void transpose_blocks(ji_grid to, ji_grid from, int64_t rows, int64_t cols,
                                int64_t block_rows, int64_t block_cols) {
    for (int64_t next_col = 0; next_col < cols; next_col += block_cols) {
        int64_t col = least(next_col, cols - block_cols);
        for (int64_t next_row = 0; next_row < rows; next_row += block_rows) {
            int64_t row = least(next_row, rows - block_rows);
            transpose_block(element(to, row, col), to.row_step, element(from, row, col),
                            from.col_step, block_rows, block_cols);
        }
    }
}

/* Returns false where the blocks would be too empty to pay. */
static bool transpose(ji_grid to, ji_grid from, int64_t rows, int64_t cols) {
    if (rows >= JI_LANES && cols >= JI_LANES)
        transpose_blocks(to, from, rows, cols, JI_LANES, JI_LANES);
    else if (JI_LANES > 4 && cols >= JI_LANES)
        transpose_blocks(to, from, rows, cols, rows, JI_LANES);
    else if (JI_LANES > 8 && rows > 3 && cols > 3)
        transpose_blocks(to, from, rows, cols, least(rows, JI_LANES), cols);
    else
        return false;
    return true;
}

static bool shuffle(ji_grid to, ji_grid from, int64_t rows, int64_t cols) {
    if (to.col_step == 4 && from.row_step == 4 && rows > 1)
        return transpose(to, from, rows, cols);
    if (to.col_step != 4 || cols < JI_LANES)
        return false;
    if (from.col_step == -4)
        shuffle_rows(to, from, rows, cols, true);
    else if (from.col_step == 8)
        shuffle_rows(to, from, rows, cols, false);
    else
        return false;
    return true;
}

/* ---- Anything else. */

JI_INLINE void move_elements(ji_grid to, ji_grid from, int64_t rows, int64_t cols, int size) {
    for (int64_t row = 0; row < rows; row++) {
        _Pragma("GCC unroll 4") for (int64_t col = 0; col < cols; col++) {
            __builtin_memcpy(element(to, row, col), element(from, row, col), size);
        }
    }
}

JI_INLINE ji_grid mirrored(ji_grid grid, int64_t cols) {
    return (ji_grid){element(grid, 0, cols - 1), grid.row_step, -grid.col_step};
}

void ji_move(ji_grid to, ji_grid from, int64_t rows, int64_t cols, int size) {
    /* Make the rows of `to` as long and as dense as they can be. */
    if (cols == 1 || (rows > 1 && to.row_step == size && to.col_step != size)) {
        int64_t length = rows;
        rows = cols;
        cols = length;
        to = flipped(to);
        from = flipped(from);
    }
    if (to.row_step == cols * to.col_step && from.row_step == cols * from.col_step) {
        cols *= rows;
        rows = 1;
    }
    if (to.col_step < 0) {
        to = mirrored(to, cols);
        from = mirrored(from, cols);
    }

    if (to.col_step == size && from.col_step == size)
        ji_move_rows(to.data, to.row_step, from.data, from.row_step, 0, rows, cols * size);
    else if (to.col_step == size && from.col_step == 0 && cols * size >= JI_VECTOR_BYTES)
        CONSTANT_SIZE(size, repeat_rows, to, from, rows, cols);
    else if (size == 4 && shuffle(to, from, rows, cols))
        return;
    else if (cols < 8 && rows > cols)
        CONSTANT_SIZE(size, move_elements, flipped(to), flipped(from), cols, rows);
    else
        CONSTANT_SIZE(size, move_elements, to, from, rows, cols);
}
