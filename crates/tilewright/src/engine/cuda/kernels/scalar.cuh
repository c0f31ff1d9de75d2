// Arithmetic that reads the same for real and complex values. `core/complex.rs` has it for the CPU.
#pragma once
#include "common.cuh"

template <class V>
V imaginary(V) {
    return 0;
}
template <class R>
R imaginary(Complex<R> value) {
    return value.im;
}

// A value of the kind of the first argument. A real one drops `im`.
template <class V, class R>
R with_parts(V, R re, R) {
    return re;
}
template <class S, class R>
Complex<R> with_parts(Complex<S>, R re, R im) {
    return {re, im};
}

template <class V, class Change>
auto map_parts(V value, Change change) {
    return with_parts(value, change(real(value)), change(imaginary(value)));
}

template <class V>
V conj(V value) {
    return with_parts(value, real(value), -imaginary(value));
}

inline T conj_if(bool conjugates, T value) { return IS_COMPLEX && conjugates ? conj(value) : value; }

template <class R>
Complex<R> fma(Complex<R> a, Complex<R> b, Complex<R> c) {
    return {fma(-a.im, b.im, fma(a.re, b.re, c.re)), fma(a.im, b.re, fma(a.re, b.im, c.im))};
}

// The product with a factor whose zero part is left out, so that it turns no Inf into NaN.
inline T times(T value, T factor) {
    if (imaginary(factor) == 0) return value * real(factor);
    return real(factor) == 0 ? with_parts(value, Real(-imaginary(value)), real(value)) * imaginary(factor)
                             : value * factor;
}

template <class V>
auto widened(V value) {
    return map_parts(value, [](auto part) { return f64(part); });
}
using Wide = decltype(widened(T()));

// |re| + |im|, by which LAPACK chooses pivots.
template <class V>
auto abs1(V value) {
    return IS_COMPLEX ? fabs(real(value)) + fabs(imaginary(value)) : fabs(real(value));
}

template <class V>
auto largest_part(V value) {
    return IS_COMPLEX ? fmax(fabs(real(value)), fabs(imaginary(value))) : fabs(real(value));
}

// Nothing overflows or underflows on the way.
template <class V>
f64 modulus(V value) {
    const f64 re = real(value), im = imaginary(value), sum = fabs(re) + fabs(im);
    if constexpr (!IS_COMPLEX) return fabs(re);
    const f64 scale = sum > 1e150    ? 0x1p-600
                      : sum < 1e-150 ? 0x1p600
                                     : 1,
              undo = sum > 1e150    ? 0x1p600
                     : sum < 1e-150 ? 0x1p-600
                                    : 1;
    return sqrt(fma(re * scale, re * scale, im * scale * (im * scale))) * undo;
}

inline Real power_of_two(int exponent) {
    return IS_F64 ? Real(__hiloint2double(exponent + 1023 << 20, 0)) : Real(__int_as_float(exponent + 127 << 23));
}

inline complex64 __ldg(const complex64* value) {
    const float2 both = __ldg(reinterpret_cast<const float2*>(value));
    return {both.x, both.y};
}
inline complex128 __ldg(const complex128* value) {
    const double2 both = __ldg(reinterpret_cast<const double2*>(value));
    return {both.x, both.y};
}
template <class R>
Complex<R> __ldcg(const Complex<R>* value) {
    return {__ldcg(&value->re), __ldcg(&value->im)};
}
