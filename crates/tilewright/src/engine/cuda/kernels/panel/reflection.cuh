// One Householder reflection, for columns that are scaled by powers of two so that no square overflows or underflows.
#pragma once
#include "divide.cuh"

// What brings a column's `largest` magnitude to about 1, and what undoes that.
struct ColumnScale {
    T down, up;

    explicit ColumnScale(T largest) {
        constexpr int MOST = IS_F64 ? 1022 : 126;
        const int exponent = max(-MOST, min(ilogb(largest), MOST));
        const auto power = [](int exponent) {
            return IS_F64 ? T(__hiloint2double(exponent + 1023 << 20, 0)) : T(__int_as_float(exponent + 127 << 23));
        };
        down = power(-exponent), up = power(exponent);
    }
};

// For a column with `alpha` on the diagonal, whose entries below have this sum of `squares`.
struct Reflection {
    bool is_identity;
    T beta, tau;
    T scale;  // turns the entries below into the reflector, whose leading entry is 1

    Reflection() = default;

    Reflection(T alpha, T squares) {
        // Less than this is far under the rounding errors of the scaled column.
        is_identity = squares <= T(LEAST_NORMAL / UNIT_ROUNDOFF);
        const T root = -copysign(sqrt(is_identity ? T(1) : fma(alpha, alpha, squares)), alpha), gap = alpha - root;
        beta = is_identity ? alpha : root;
        scale = is_identity ? T(0) : quotient(T(1), gap, rough_reciprocal(gap));
        tau = is_identity ? T(0) : quotient(-gap, root, rough_reciprocal(root));
    }

    // The reflector's product with a column that has `top` in the pivot's row, and this `dot` with the entries below.
    T product(T top, T dot) const { return fma(scale, dot, top); }

    // From that product: the column's entry of R, and the multiple of the entries below that it loses.
    T reflected(T top, T product) const { return fma(-tau, product, top); }
    T multiple(T product) const { return scale * (tau * product); }
};
