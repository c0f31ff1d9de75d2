/* Calls through a system LAPACK whose integers are INTEGER, with tilewright preloaded. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

typedef INTEGER integer;
void dgesv_(integer*, integer*, double*, integer*, integer*, double*, integer*, integer*);

int main(int count, char** words) {
    if (count > 1 && strcmp(words[1], "idle") == 0) return 0;
    integer n = 1500, one = 1, info = -1, *pivots = malloc(n * sizeof *pivots);
    double *a = calloc(n * n, sizeof *a), *b = malloc(n * sizeof *b);
    for (integer i = 0; i < n; ++i) a[i * n + n - 1 - i] = 2, b[i] = i, pivots[i] = -1;
    if (count > 1 && strcmp(words[1], "cramped") == 0) {
        unsigned long pages;
        assert(fscanf(fopen("/proc/self/statm", "r"), "%lu", &pages) == 1);
        const struct rlimit limit = {pages * 4096 + (8 << 20), RLIM_INFINITY};
        assert(setrlimit(RLIMIT_AS, &limit) == 0);
    }
    dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
    assert(info == 0 && pivots[0] == n && pivots[1] == n - 1 && b[0] == (n - 1) / 2.0);
    if (count > 1 && strcmp(words[1], "growth") == 0) {
        n = 60;
        for (integer i = 0; i < n; ++i) {
            b[i] = 0;
            for (integer j = 0; j < n; ++j) b[i] += sin(j) * (a[j * n + i] = i == j || j == n - 1 ? 1 : -(i > j));
        }
        dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
        for (integer i = 0; i < n; ++i) assert(info == 0 && fabs(b[i] - sin(i)) < 1e-12);
    }
    if (count > 1 && strcmp(words[1], "tiny") == 0) {
        a[0] = 4, b[0] = 2;
        dgesv_(&one, &one, a, &one, pivots, b, &one, &info);
        assert(info == 0 && b[0] == 0.5);
    }
    if (count > 1 && strcmp(words[1], "pinned") == 0) {
        /* As an OpenMP program's first thread is, this one was pinned when the runtime was loaded. */
        assert(system("grep -h Cpus_allowed_list /proc/$PPID/task/*/status | sort -u") == 0);
    }
}
