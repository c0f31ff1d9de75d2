// A PANEL × PANEL tile of one product of the batch.
#pragma once
#include "parts.cuh"
#include "problem.cuh"

struct Tile {
    u32 index, product;
    Corner corner;

    Tile(const Job& job, u32 index) : index(index), product(index / job.tiles_per_product()) {
        corner = TileOrder<PANEL, PANEL>(job.c.first.rows, job.c.first.cols)[index - product * job.tiles_per_product()];
    }

    u32 panel(const Job& job, int side) const {
        return job.sides[side].panel(product, side == 0 ? corner.row : corner.col);
    }

    Matrix<f32> c(const Job& job) const { return from_corner(job.c[product], corner); }
};
