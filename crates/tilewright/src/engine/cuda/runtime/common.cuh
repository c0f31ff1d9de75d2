// Types and small helpers for every kernel. NVRTC has no standard headers.
#pragma once

using f32 = float;
using f64 = double;
using i32 = int;
using i64 = long long;
using u32 = unsigned;
using u64 = unsigned long long;

// A real operand is never widened, so it costs no arithmetic on a zero.
template <class R>
struct alignas(2 * sizeof(R)) Complex {
    R re, im;

    Complex() = default;
    constexpr Complex(R re, R im = 0) : re(re), im(im) {}
    template <class S>
    explicit constexpr Complex(Complex<S> other) : re(other.re), im(other.im) {}

    Complex operator-() const { return {-re, -im}; }
    Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
    Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
    Complex operator*(R factor) const { return {re * factor, im * factor}; }
    Complex operator*(Complex other) const {
        return {fma(re, other.re, -im * other.im), fma(re, other.im, im * other.re)};
    }
    bool operator==(Complex other) const { return re == other.re && im == other.im; }
};
using complex64 = Complex<f32>;
using complex128 = Complex<f64>;

template <class V>
V real(V value) {
    return value;
}
template <class R>
R real(Complex<R> value) {
    return value.re;
}

using T = ELEMENT;
using Real = decltype(real(T()));

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

// A view with any strides, laid out as `RawMatrix` is in Rust.
template <class V>
struct Matrix {
    V* origin;
    i64 rows, cols, row_stride, col_stride;

    V& operator()(i64 row, i64 col) const { return origin[row * row_stride + col * col_stride]; }

    // Whether neighbouring threads should take neighbouring rows, so that their accesses coalesce.
    bool runs_down() const { return rows > 1 && (cols == 1 || llabs(row_stride) < llabs(col_stride)); }
};

// Matrices of one layout, `stride` values apart, laid out as `RawBatch` is in Rust.
template <class V>
struct Batch {
    Matrix<V> first;
    i64 stride;

    Matrix<V> operator[](i64 index) const {
        return {first.origin + index * stride, first.rows, first.cols, first.row_stride, first.col_stride};
    }
};

// Values that move together, in one load or store.
template <class V, int N>
struct alignas(sizeof(V) == 16 ? 16 : sizeof(V) * N) Pack {
    V at[N];
};

template <class V>
constexpr V ceil_div(V a, V b) {
    return (a + b - 1) / b;
}

template <class A, class B>
constexpr bool IS_SAME = false;
template <class A>
constexpr bool IS_SAME<A, A> = true;

// Properties of T, if it is a float or has such parts.
constexpr bool IS_F64 = IS_SAME<Real, f64>, IS_COMPLEX = !IS_SAME<T, Real>;
constexpr f64 UNIT_ROUNDOFF = IS_F64 ? 0x1p-53 : 0x1p-24, LEAST_NORMAL = IS_F64 ? 0x1p-1022 : 0x1p-126;

inline f32 not_a_number() { return __int_as_float(0x7fc00000); }
inline f32 infinity() { return __int_as_float(0x7f800000); }

// For launch bounds. A number of resident blocks that is tuned for Hopper would make other cards spill registers.
constexpr int on_hopper(int resident_blocks) { return __CUDA_ARCH__ == 900 ? resident_blocks : 1; }

// `count` limited to 0..=most.
inline int clamp_count(i64 count, int most) { return int(max(0ll, min(count, i64(most)))); }

inline i64 grid_thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
inline i64 grid_threads() { return i64(gridDim.x) * blockDim.x; }

// The same value, hidden from the compiler. What is derived from it is computed where it is used, and not once for
// all, to be held in registers across the loops around.
inline u32 opaque(u32 value) {
    asm volatile("" : "+r"(value));
    return value;
}

inline i64 opaque(i64 value) {
    asm volatile("" : "+l"(value));
    return value;
}

template <class V>
V* opaque(V* pointer) {
    asm volatile("" : "+l"(pointer));
    return pointer;
}

inline u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// The value that lane `source` holds, for a type of any size.
template <class V>
V shuffle(V value, int source) {
    u32 words[sizeof(V) / 4];
    memcpy(words, &value, sizeof(V));
#pragma unroll
    for (int i = 0; i < sizeof(V) / 4; ++i) words[i] = __shfl_sync(ALL_LANES, words[i], source);
    memcpy(&value, words, sizeof(V));
    return value;
}

// Under an `if`, the compiler would work each address out afresh, which takes ten instructions in place of two.
template <class V>
void load_if(bool is_inside, const V* entry, V& value) {
    if constexpr (sizeof(V) == 4) {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f32 %0, [%1]; }"
                     : "+f"(value)
                     : "l"(entry), "r"(u32(is_inside)));
    } else {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f64 %0, [%1]; }"
                     : "+d"(value)
                     : "l"(entry), "r"(u32(is_inside)));
    }
}

template <class V>
void store_if(bool is_inside, V* entry, V value) {
    if constexpr (sizeof(V) == 4) {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.f32 [%1], %0; }" ::"f"(value), "l"(entry),
                     "r"(u32(is_inside)));
    } else {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.f64 [%1], %0; }" ::"d"(value), "l"(entry),
                     "r"(u32(is_inside)));
    }
}

template <class R>
void store_if(bool is_inside, Complex<R>* entry, Complex<R> value) {
    if (is_inside) *entry = value;
}

// Starts a copy of one value to shared memory. Unless it `exists`, `from` is not read and the value is zero.
template <class V>
void fetch(V& to, const V* from, bool exists) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(&to)), "l"(from), "n"(sizeof(V)),
                 "r"(exists ? int(sizeof(V)) : 0)
                 : "memory");
#else
    to = exists ? *from : V(0);
#endif
}

// The same for 16 bytes that are aligned, and exist. They do not pass through L1.
inline void fetch_pack(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
#else
    *static_cast<Pack<u32, 4>*>(to) = *static_cast<const Pack<u32, 4>*>(from);
#endif
}

// Makes a group of the fetches that this thread has started since the last.
inline void end_fetch_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING>
void await_fetch_groups() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Waits for this thread's own fetches.
inline void await_fetches() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The first statement of a kernel that is launched as `overlapping`. Its blocks may be placed while the kernel before
// is still finishing, which hides the time a launch takes; this waits until that kernel's writes can be seen.
inline void await_previous_kernel() {
#if __CUDA_ARCH__ == 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The same, and it also lets the next kernel be placed at once. That suits kernels which are over quickly.
inline void overlap_with_neighbours() {
    await_previous_kernel();
#if __CUDA_ARCH__ == 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Bounds every wait, so that a fault ends in an error on the host and not in a hung card. After one wait has timed
// out, the rest return at once.
class Watchdog {
    volatile u32* alarm;
    u32 patience = 1u << 24;  // tries, each of which sleeps in the hardware for a while

  public:
    explicit Watchdog(u32* alarm) : alarm(alarm) {}

    template <class Ready>
    void wait_until(Ready ready) {
        for (u32 tries = 0; !ready(); ++tries) {
            if (tries >= patience) {
                *alarm = 1;
                patience = 0;
                return;
            }
        }
    }
};
