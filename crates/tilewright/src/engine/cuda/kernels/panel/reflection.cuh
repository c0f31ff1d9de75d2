// One Householder reflection, for columns that are scaled by powers of two so that no square overflows or underflows.
#pragma once
#include "divide.cuh"
#include "scalar.cuh"

// What brings a column's `largest` magnitude to about 1, and what undoes that.
struct ColumnScale {
    Real down, up;

    explicit ColumnScale(Real largest) {
        constexpr int MOST = IS_F64 ? 1022 : 126;
        const int exponent = max(-MOST, min(ilogb(largest), MOST));
        down = power_of_two(-exponent), up = power_of_two(exponent);
    }
};

// For a column with `alpha` on the diagonal, whose entries below have this sum of `squares`. It also makes the diagonal
// real. Columns get its adjoint, as in LAPACK.
struct Reflection {
    bool is_identity;
    Real beta;
    T tau, scale;  // The scale turns the entries below into the reflector, whose leading entry is 1.

    Reflection() = default;

    Reflection(T alpha, Real squares) {
        if constexpr (IS_COMPLEX) squares = fma(imaginary(alpha), imaginary(alpha), squares);
        // Less than this is far under the rounding errors of the scaled column.
        is_identity = squares <= Real(LEAST_NORMAL / UNIT_ROUNDOFF);
        const Real lead = real(alpha), root = -copysign(sqrt(is_identity ? Real(1) : fma(lead, lead, squares)), lead);
        const T gap = alpha - T(root);
        const Real divisor = IS_COMPLEX ? real(gap * conj(gap)) : real(gap);
        beta = is_identity ? lead : root;
        scale = is_identity ? T(0) : quotient(IS_COMPLEX ? conj(gap) : T(1), divisor, rough_reciprocal(divisor));
        tau = is_identity ? T(0) : quotient(-gap, root, rough_reciprocal(root));
    }

    // The reflector's product with a column that has `top` in the pivot's row, and this `dot` with the entries below.
    T product(T top, T dot) const { return fma(conj(scale), dot, top); }

    // From that product: the column's entry of R, and the multiple of the entries below that it loses.
    T reflected(T top, T product) const { return fma(-conj(tau), product, top); }
    T multiple(T product) const { return scale * (conj(tau) * product); }
};
