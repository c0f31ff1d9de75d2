// What the kernels for grids share.
#pragma once
#include "common.cuh"

// `Boundary` in Rust.
enum class Boundary : u32 { REFLECT, CONSTANT, NEAREST, MIRROR, WRAP, FIXED };

constexpr int PER_PACK = 16 / sizeof(T);
using Values = Pack<T, PER_PACK>;
