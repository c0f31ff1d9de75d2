/* What Debian's suites leave out. The first argument names the scenario. */
#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tilewright_blas.h"

#define INT(value) (&(int){value})
#define REAL(value) (&(double){value})

static char complaint[32];

void xerbla_(const char* name, const int* position, size_t len) {
    snprintf(complaint, sizeof complaint, "%.*s %d", (int)len, name, *position);
}

static double* whole_numbers(int count, unsigned seed) {
    double* values = malloc((size_t)count * sizeof *values);
    for (int i = 0; i < count; ++i) values[i] = rand_r(&seed) % 19 - 9;
    return values;
}

static void update(int n, int k, double beta) {
    double *a = whole_numbers(n * k, 1), *c = whole_numbers(n * n, 2), *old = whole_numbers(n * n, 2);
    dgemm_("n", "t", &n, &n, &k, REAL(1), a, &n, a, &n, &beta, c, &n);
    for (int j = 0; j < n; ++j) {
        for (int i = 0; i < n; ++i) {
            double wanted = beta * old[j * n + i];
            for (int p = 0; p < k; ++p) wanted += a[p * n + i] * a[p * n + j];
            assert(c[j * n + i] == wanted);
        }
    }
    free(a), free(c), free(old);
}

/* Checks op(A) * x = b, for an A whose columns are `pitch` apart. */
static void check(int n, const double* a, int pitch, int is_transposed, const double* x, const double* b) {
    for (int i = 0; i < n; ++i) {
        double residual = b[i];
        for (int j = 0; j < n; ++j) residual -= (is_transposed ? a[i * pitch + j] : a[j * pitch + i]) * x[j];
        assert(fabs(residual) < 1e-7);
    }
}

static void* solve_and_multiply(void* seed) {
    for (int n = 20, info; n < 400; n += 53) {
        unsigned own = (unsigned)(size_t)seed;
        double *a = whole_numbers(n * n, own), *lu = whole_numbers(n * n, own), *x = whole_numbers(n, own);
        int pivots[n];
        dgesv_(&n, INT(1), lu, &n, pivots, x, &n, &info);
        assert(info == 0);
        check(n, a, n, 0, x, a);
        update(n, 30, 2);
        free(a), free(lu), free(x);
    }
    return NULL;
}

/* Larger than Debian's suites go, and with a gap after each column, which must stay as it is. */
static void systems(void) {
    const int n = 1100, pitch = n + 3;
    double *a = whole_numbers(pitch * n, 3), *lu = whole_numbers(pitch * n, 3), *b = whole_numbers(n, 4);
    double x[n], work[n];
    int pivots[n], info, steps;
    dsgesv_(&n, INT(1), lu, &pitch, pivots, b, &n, x, &n, NULL, NULL, &steps, &info);
    assert(info == 0 && steps > 0 && memcmp(a, lu, sizeof *a * pitch * n) == 0);
    check(n, a, pitch, 0, x, b);
    dgetrf_(&n, &n, lu, &pitch, pivots, &info);
    for (int is_transposed = 0; is_transposed < 2; ++is_transposed) {
        dgetrs_(is_transposed ? "C" : "N", &n, INT(1), lu, &pitch, pivots, memcpy(x, b, sizeof x), &n, &info);
        check(n, a, pitch, is_transposed, x, b);
    }
    dgetri_(&n, lu, &pitch, pivots, work, &n, &info);
    for (int j = 0; j < n; ++j) {
        for (int i = 0; i < n; ++i) x[i] = i == j;
        check(n, a, pitch, 0, lu + j * pitch, x);
        assert(info == 0 && memcmp(a + j * pitch + n, lu + j * pitch + n, 3 * sizeof *a) == 0);
    }
}

/* The norms of A's columns overflow, or that of B does. The solution is (1, -2) times B's scale over A's. */
static void huge_fits(void) {
    const double scales[3][2] = {{0x1p1021, 0x1p1021}, {0x1p1023, 1024}, {1024, 0x1p1021}};
    for (int turn = 0; turn < 3; ++turn) {
        double a[2][100], b[100], work[4];
        int info;
        for (int i = 0; i < 100; ++i) {
            a[0][i] = scales[turn][0], a[1][i] = i % 2 * scales[turn][0], b[i] = (1 - i % 2 * 2) * scales[turn][1];
        }
        dgels_("N", INT(100), INT(2), INT(1), *a, INT(100), b, INT(100), work, INT(4), &info);
        const double unit = scales[turn][1] / scales[turn][0];
        assert(info == 0 && fabs(b[0] / unit - 1) < 1e-13 && fabs(b[1] / unit + 2) < 1e-13);
    }
}

static void arguments(void) {
    double a[] = {1, 3, 2, 4}, c[] = {NAN, NAN}, x[2], work[2];
    int info, steps, pivots[] = {1, 3};
    dgemm_("N", "N", INT(2), INT(1), INT(2), REAL(0), NULL, INT(2), NULL, INT(2), REAL(0), c, INT(2));
    dtrsm_("L", "U", "N", "N", INT(2), INT(1), REAL(0), NULL, INT(2), c, INT(2));
    dgemm_("N", "N", INT(0), INT(1), INT(2), REAL(1), NULL, INT(1), NULL, INT(2), REAL(0), NULL, INT(1));
    dgetri_(INT(2), NULL, INT(2), NULL, work, INT(-1), &info);
    assert(c[0] == 0 && c[1] == 0 && info == 0 && work[0] == 2 && !*complaint);

    dgemm_("N", "N", INT(2), INT(1), INT(2), REAL(1), a, INT(1), a, INT(2), REAL(0), c, INT(2));
    assert(strcmp(complaint, "DGEMM  8") == 0 && c[0] == 0);
    dgetrs_("N", INT(2), INT(1), a, INT(2), pivots, c, INT(2), &info);
    assert(strcmp(complaint, "DGETRS 6") == 0 && info == -6);

    double huge[] = {1e200, 0, 0, 2e200}, b[] = {1e200, 1e200};
    dsgesv_(INT(2), INT(1), huge, INT(2), pivots, b, INT(2), x, INT(2), NULL, NULL, &steps, &info);
    assert(info == 0 && steps == -2 && x[0] == 1 && x[1] == 0.5 && pivots[1] == 2);
    a[0] = NAN;
    dgetri_(INT(2), a, INT(2), pivots, work, INT(2), &info);
    assert(info == 0 && isnan(a[3]));
}

static int is_in(const char* path, const char* text) {
    FILE* file = fopen(path, "r");
    for (char line[4096]; fgets(line, sizeof line, file);) {
        if (strstr(line, text)) return 1;
    }
    return 0;
}

int main(int count, char** words) {
    assert(count > 1);
    if (strcmp(words[1], "arguments") == 0) arguments();
    if (strcmp(words[1], "systems") == 0) systems();
    if (strcmp(words[1], "huge_fits") == 0) huge_fits();
    if (strcmp(words[1], "update") == 0) update(1000, 3, atof(words[2]));
    if (strcmp(words[1], "large") == 0) {
        /* The stand-in does no arithmetic in float. */
        const int n = 3000;
        float *zeros = calloc(2 * n * n, sizeof *zeros), one = 1;
        sgemm_("N", "N", &n, &n, &n, &one, zeros, &n, zeros, &n, &one, zeros + n * n, &n);
    }
    if (strcmp(words[1], "small") == 0) {
        for (int repeat = 0; repeat < 100; ++repeat) update(40, 40, 1);
        if (!is_in("/proc/self/status", "Threads:\t1\n") || is_in("/proc/self/maps", "stand_in")) _Exit(1);
    }
    if (strcmp(words[1], "threads") == 0) {
        pthread_t threads[12];
        for (size_t i = 0; i < 12; ++i) pthread_create(&threads[i], NULL, solve_and_multiply, (void*)(i + 1));
        for (size_t i = 0; i < 12; ++i) pthread_join(threads[i], NULL);
    }
}
