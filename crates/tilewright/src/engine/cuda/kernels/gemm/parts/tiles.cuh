// A PANEL × PANEL tile of one product of the batch.
#pragma once
#include "parts.cuh"

using Order = TileOrder<PANEL, PANEL>;

// The tiles on and below the diagonal. The triangle comes first, folded into a rectangle, and then the rows below it.
inline Corner in_lower_triangle(u32 index, i64 rows, i64 cols) {
    const i64 side = ceil_div(min(rows, cols), i64(PANEL)) * PANEL, half = (side / PANEL + 1) / 2 * PANEL;
    const i64 spare = 2 * half == side ? PANEL : 0;
    const Order folded(side + spare, half);
    if (index >= folded.count()) {
        const Corner corner = Order(rows - side, side)[index - folded.count()];
        return {side + corner.row, corner.col};
    }
    const auto [row, col] = folded[index];
    return row - spare >= col ? Corner{row - spare, col} : Corner{half + col + spare - PANEL, half + row};
}

struct Tile {
    u32 index, product;
    Corner corner;

    Tile(const Job& job, u32 index) : index(index), product(index / job.tiles_per_product) {
        const u32 own = index - product * job.tiles_per_product;
        const i64 rows = job.c.first.rows, cols = job.c.first.cols;
        const bool is_upper = job.needed == Needed::UPPER;
        corner = job.needed == Needed::ALL ? Order(rows, cols)[own]
                                           : in_lower_triangle(own, is_upper ? cols : rows, is_upper ? rows : cols);
        if (is_upper) corner = {corner.col, corner.row};
    }

    u32 panel(const Job& job, int side) const {
        return job.sides[side].panel(product, side == 0 ? corner.row : corner.col);
    }

    const Chunk* chunks(const Job& job, int side) const {
        return job.sides[side].chunks + u64(panel(job, side)) * job.chunks_per_panel;
    }

    Matrix<f32> c(const Job& job) const { return from_corner(job.c[product], corner); }
};
