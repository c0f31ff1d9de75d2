/* Times dgesv_ on a random system, and checks the solution. It links with tilewright or with any LAPACK:
 *
 *     cc -O2 -I include examples/solve.c -L lib -ltilewright_blas -Wl,-rpath,"$PWD/lib" -o solve && ./solve 4096
 */
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tilewright_blas.h"

/* The same entry from -1 to 1 for the same index, so that the matrix need not be kept for the check. */
static double entry(uint64_t index) {
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15u;
    for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    return (double)(bits >> 11) * DBL_EPSILON - 1;
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* |b - A x| / (n |A| |x| u) in the 1-norm, for a b of ones. A stable solve keeps it well under 1. */
static double scaled_residual(size_t n, const double* x, double* ax) {
    double norm = 0, size = 0, residual = 0;
    for (size_t col = 0; col < n; ++col) {
        double sum = 0;
        for (size_t row = 0; row < n; ++row) {
            const double value = entry(col * n + row);
            ax[row] += value * x[col];
            sum += fabs(value);
        }
        norm = sum > norm ? sum : norm;
        size += fabs(x[col]);
    }
    for (size_t row = 0; row < n; ++row) residual += fabs(1 - ax[row]);
    return residual / ((double)n * norm * size * DBL_EPSILON / 2);
}

int main(int count, char** arguments) {
    const int n = count > 1 ? atoi(arguments[1]) : 1000, one = 1;
    const size_t order = n > 0 ? (size_t)n : 0;
    double *a = calloc(order * order, sizeof *a), *x = calloc(order, sizeof *x), *ax = calloc(order, sizeof *ax);
    int *pivots = calloc(order, sizeof *pivots), info;
    if (n <= 0 || !a || !x || !ax || !pivots) {
        fprintf(stderr, "usage: solve [N], for a system of order N that fits in memory\n");
        return 2;
    }
    for (size_t index = 0; index < order * order; ++index) a[index] = entry(index);
    for (size_t row = 0; row < order; ++row) x[row] = 1;

    const double start = now();
    dgesv_(&n, &one, a, &n, pivots, x, &n, &info);
    const double seconds = now() - start, residual = scaled_residual(order, x, ax);
    printf("n = %d: %.3f s, info %d, scaled residual %.2g\n", n, seconds, info, residual);
    return info == 0 && residual < 1 ? 0 : 1;
}
