/* A call of any of the 40 Xt routines: how to make it, and what its result must be. The reference
 * is plain C, so it needs no BLAS and shares no code with the shim or the simulator. */
#ifndef TEST_SUPPORT_ROUTINE_H
#define TEST_SUPPORT_ROUTINE_H

#include <complex.h>
#include <cublasXt.h>
#include <stdbool.h>

enum {
    TEST_ROUTINE_COUNT = 40
};

enum test_operand {
    TEST_A,
    TEST_B,
    TEST_C,
    TEST_OPERAND_COUNT
};

struct test_routine {
    const char *name;
    cublasXtBlasOp_t family;
    cublasXtOpType_t type;
    void (*function)(void);
};

extern const struct test_routine test_routines[TEST_ROUTINE_COUNT];

/* A routine ignores the fields that it has no argument for. Only gemm has transb. */
struct test_call {
    const struct test_routine *routine;
    cublasSideMode_t side;
    cublasFillMode_t uplo;
    cublasOperation_t transa, transb;
    cublasDiagType_t diag;
    size_t m, n, k;
    double complex alpha, beta;
    void *data[TEST_OPERAND_COUNT];
    size_t ld[TEST_OPERAND_COUNT];
};

struct test_shape {
    bool used;
    size_t rows, columns; /* spmm's packed A is one column */
};

bool test_routine_is_complex(const struct test_routine *routine);
bool test_routine_is_hermitian(const struct test_routine *routine);
/* syrk, herk and their kin, which write one triangle of C. */
bool test_routine_is_rank_update(const struct test_routine *routine);
/* trsm and trmm. */
bool test_routine_is_triangular(const struct test_routine *routine);
size_t test_routine_element_size(const struct test_routine *routine);
/* B for trsm, otherwise C. */
enum test_operand test_routine_output(const struct test_routine *routine);

double complex test_element_get(cublasXtOpType_t type, const void *data, size_t index);
void test_element_set(cublasXtOpType_t type, void *data, size_t index, double complex value);

struct test_shape test_call_shape(const struct test_call *call, enum test_operand operand);
bool test_call_writes(const struct test_call *call, size_t row, size_t column);
cublasStatus_t test_call_issue(const struct test_call *call, cublasXtHandle_t handle);

/* Whether one written element is right, within rounding. `before` points to host copies of the
 * operands as they were, `output` to a host copy of the output as it is now. */
bool test_reference_accepts(const struct test_call *before, const void *output, size_t row,
                            size_t column);

#endif
