// Division without the branches and the slow path of the `/` operator.
#pragma once
#include "common.cuh"

// Good to an ulp or two for values well inside the range.
inline f32 rough_reciprocal(f32 value) {
    f32 reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(value));
    return reciprocal;
}

inline f64 rough_reciprocal(f64 value) {
    f64 guess;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(value));
    const f64 error = fma(-value, guess, 1.0);
    return fma(guess, fma(error, error, error), guess);
}

// The product with the reciprocal, corrected by its exact remainder. A quotient that the type can hold comes out
// exactly. An infinite dividend gives NaN.
template <class V>
V quotient(V dividend, V divisor, V reciprocal) {
    const V rough = dividend * reciprocal;
    return fma(fma(-rough, divisor, dividend), reciprocal, rough);
}

// By a real divisor.
template <class R>
Complex<R> quotient(Complex<R> dividend, R divisor, R reciprocal) {
    return {quotient(dividend.re, divisor, reciprocal), quotient(dividend.im, divisor, reciprocal)};
}
