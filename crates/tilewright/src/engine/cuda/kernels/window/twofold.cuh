// Double-word arithmetic in f32, for cards whose f64 is 32 or 64 times slower. Each operation errs by about 2^-46 of
// its operands, unless it comes near the ends of f32's range.
#pragma once
#include "divide.cuh"

struct alignas(8) Twofold {
    f32 high, low;

    Twofold() = default;
    // A whole number must fit an f32. The compiler drops additions of -0.
    template <class V>
    constexpr Twofold(V value) : high(f32(value)), low(IS_SAME<V, f64> ? f32(value - f32(value)) : -0.f) {}
    explicit operator f32() const { return high; }

    // Dekker's sum, which is exact unless the second is the larger.
    static Twofold joined(f32 large, f32 small) {
        Twofold sum(large + small);
        sum.low = small - (sum.high - large);
        return sum;
    }

    Twofold operator-() const {
        Twofold negated(-high);
        negated.low = -low;
        return negated;
    }

    friend Twofold operator+(Twofold a, Twofold b) {
        const f32 sum = a.high + b.high, moved = sum - a.high;
        return joined(sum, (a.high - (sum - moved)) + (b.high - moved) + (a.low + b.low));
    }

    // Its low word may exceed half an ulp of the high one.
    static Twofold loose_product(Twofold a, Twofold b) {
        Twofold product(a.high * b.high);
        product.low = fma(a.low, b.high, fma(a.high, b.low, fma(a.high, b.high, -product.high)));
        return product;
    }

    friend Twofold operator*(Twofold a, Twofold b) {
        const Twofold product = loose_product(a, b);
        return joined(product.high, product.low);
    }

    friend Twofold fma(Twofold a, Twofold b, Twofold c) { return loose_product(a, b) + c; }
    friend Twofold operator-(Twofold a, Twofold b) { return a + -b; }
    void operator+=(Twofold other) { *this = *this + other; }
    void operator*=(Twofold other) { *this = *this * other; }

    // An order is decided by the high words alone.
    friend bool operator<(Twofold a, Twofold b) { return a.high < b.high; }
    friend bool operator>(Twofold a, Twofold b) { return a.high > b.high; }
    friend bool operator>=(Twofold a, Twofold b) { return a.high >= b.high; }
    friend bool operator==(Twofold a, Twofold b) { return a.high == b.high && a.low == b.low; }
    friend bool isfinite(Twofold value) { return isfinite(value.high); }

    friend Twofold rough_reciprocal(Twofold value) {
        const f32 guess = rough_reciprocal(value.high), error = fma(-value.low, guess, fma(-value.high, guess, 1.f));
        return joined(guess, guess * fma(error, error, error));
    }

    // It is NaN unless the value is positive, normal and finite.
    friend Twofold reciprocal_root(Twofold value) {
        f32 guess;
        asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(value.high));
        const f32 error = fma(loose_product(-value, guess), guess, 1).high;
        return joined(guess, guess * error * fma(error, 0.375f, 0.5f));
    }

    friend Twofold sqrt(Twofold value) { return value.high == 0 ? 0 : value * reciprocal_root(value); }
};

// What moments and exponentially weighted means are summed in.
using Fine = FINE;
constexpr bool IS_TWOFOLD = IS_SAME<Fine, Twofold>;
