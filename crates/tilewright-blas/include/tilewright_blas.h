/* The routines of libtilewright_blas.so with 32-bit integers. They take the arguments of the reference BLAS, CBLAS and
 * LAPACK, so a program that has its own declarations of them does not need this file. Matrices are column-major, except
 * where a CBLAS layout says otherwise, and pivots count from 1. Complex values are pairs of floats or doubles. */
#ifndef TILEWRIGHT_BLAS_H
#define TILEWRIGHT_BLAS_H

#ifdef __cplusplus
extern "C" {
#endif

/* To use a system's cblas.h as well, include that first. */
#ifndef CBLAS_H
typedef enum CBLAS_LAYOUT { CblasRowMajor = 101, CblasColMajor = 102 } CBLAS_LAYOUT;
typedef enum CBLAS_TRANSPOSE { CblasNoTrans = 111, CblasTrans = 112, CblasConjTrans = 113 } CBLAS_TRANSPOSE;
typedef enum CBLAS_UPLO { CblasUpper = 121, CblasLower = 122 } CBLAS_UPLO;
typedef enum CBLAS_DIAG { CblasNonUnit = 131, CblasUnit = 132 } CBLAS_DIAG;
typedef enum CBLAS_SIDE { CblasLeft = 141, CblasRight = 142 } CBLAS_SIDE;

/* x is the type's letter, T the type of an entry, and S that of alpha and beta. */
#define TILEWRIGHT_CBLAS_RANK_UPDATE(name, T, S) \
    void name(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k, S alpha, const T *a, int lda, \
              S beta, T *c, int ldc);
#define TILEWRIGHT_CBLAS_TRIANGULAR(name, T, S) \
    void name(CBLAS_LAYOUT layout, CBLAS_SIDE side, CBLAS_UPLO uplo, CBLAS_TRANSPOSE transa, CBLAS_DIAG diag, int m, \
              int n, S alpha, const T *a, int lda, T *b, int ldb);
#define TILEWRIGHT_CBLAS(x, T, S) \
    void cblas_##x##gemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n, int k, \
                         S alpha, const T *a, int lda, const T *b, int ldb, S beta, T *c, int ldc); \
    TILEWRIGHT_CBLAS_RANK_UPDATE(cblas_##x##syrk, T, S) \
    TILEWRIGHT_CBLAS_TRIANGULAR(cblas_##x##trsm, T, S) \
    TILEWRIGHT_CBLAS_TRIANGULAR(cblas_##x##trmm, T, S)

TILEWRIGHT_CBLAS(s, float, float)
TILEWRIGHT_CBLAS(d, double, double)
TILEWRIGHT_CBLAS(c, void, const void *)
TILEWRIGHT_CBLAS(z, void, const void *)
TILEWRIGHT_CBLAS_RANK_UPDATE(cblas_cherk, void, float)
TILEWRIGHT_CBLAS_RANK_UPDATE(cblas_zherk, void, double)
#endif

#define TILEWRIGHT_RANK_UPDATE(name, T, S) \
    void name(const char *uplo, const char *trans, const int *n, const int *k, const S *alpha, const T *a, \
              const int *lda, const S *beta, T *c, const int *ldc);
#define TILEWRIGHT_TRIANGULAR(name, T) \
    void name(const char *side, const char *uplo, const char *transa, const char *diag, const int *m, const int *n, \
              const T *alpha, const T *a, const int *lda, T *b, const int *ldb);
#define TILEWRIGHT_FORTRAN(x, T, orgqr, ormqr) \
    void x##gemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k, const T *alpha, \
                  const T *a, const int *lda, const T *b, const int *ldb, const T *beta, T *c, const int *ldc); \
    TILEWRIGHT_RANK_UPDATE(x##syrk_, T, T) \
    TILEWRIGHT_TRIANGULAR(x##trsm_, T) \
    TILEWRIGHT_TRIANGULAR(x##trmm_, T) \
    void x##getrf_(const int *m, const int *n, T *a, const int *lda, int *ipiv, int *info); \
    void x##getrs_(const char *trans, const int *n, const int *nrhs, const T *a, const int *lda, const int *ipiv, \
                   T *b, const int *ldb, int *info); \
    void x##gesv_(const int *n, const int *nrhs, T *a, const int *lda, int *ipiv, T *b, const int *ldb, int *info); \
    void x##getri_(const int *n, T *a, const int *lda, const int *ipiv, T *work, const int *lwork, int *info); \
    void x##potrf_(const char *uplo, const int *n, T *a, const int *lda, int *info); \
    void x##potrs_(const char *uplo, const int *n, const int *nrhs, const T *a, const int *lda, T *b, const int *ldb, \
                   int *info); \
    void x##posv_(const char *uplo, const int *n, const int *nrhs, T *a, const int *lda, T *b, const int *ldb, \
                  int *info); \
    void x##potri_(const char *uplo, const int *n, T *a, const int *lda, int *info); \
    void x##trtrs_(const char *uplo, const char *trans, const char *diag, const int *n, const int *nrhs, const T *a, \
                   const int *lda, T *b, const int *ldb, int *info); \
    void x##geqrf_(const int *m, const int *n, T *a, const int *lda, T *tau, T *work, const int *lwork, int *info); \
    void orgqr(const int *m, const int *n, const int *k, T *a, const int *lda, const T *tau, T *work, \
               const int *lwork, int *info); \
    void ormqr(const char *side, const char *trans, const int *m, const int *n, const int *k, const T *a, \
               const int *lda, const T *tau, T *c, const int *ldc, T *work, const int *lwork, int *info); \
    void x##gels_(const char *trans, const int *m, const int *n, const int *nrhs, T *a, const int *lda, T *b, \
                  const int *ldb, T *work, const int *lwork, int *info);

TILEWRIGHT_FORTRAN(s, float, sorgqr_, sormqr_)
TILEWRIGHT_FORTRAN(d, double, dorgqr_, dormqr_)
TILEWRIGHT_FORTRAN(c, void, cungqr_, cunmqr_)
TILEWRIGHT_FORTRAN(z, void, zungqr_, zunmqr_)
TILEWRIGHT_RANK_UPDATE(cherk_, void, float)
TILEWRIGHT_RANK_UPDATE(zherk_, void, double)

/* Solves A * X = B by factoring in float and refining in double */
void dsgesv_(const int *n, const int *nrhs, double *a, const int *lda, int *ipiv, const double *b, const int *ldb,
             double *x, const int *ldx, double *work, float *swork, int *iter, int *info);

#ifdef __cplusplus
}
#endif

#endif
