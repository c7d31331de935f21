/* Valid calls that resemble the ones in refusals.c. */
#include <stdlib.h>
#include <sys/mman.h>

#include "test/scenarios/scenario.h"

/* Runs the product with `a` in place of its own A. */
static const char *verdict_with_a(struct test_product *product, struct test_buffer a)
{
    struct test_product changed = *product;
    changed.a = a;
    test_product_load(&changed);
    const char *verdict =
        test_product_verdict(&changed, test_product_run(&changed, scenario_handle()));
    test_product_destroy(product);
    return verdict;
}

static struct test_product pool_product(void)
{
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    scenario_warm_up(&product, scenario_handle());
    return product;
}

/* MEMORY: the allocator hands out an address that was freed before. */
static const char *reused(const char *const *parameters)
{
    enum test_memory kind = test_memory_by_name(parameters[0]);
    struct test_product product = pool_product();
    void *seen[64];
    for (size_t count = 0; count < COUNT_OF(seen); count++) {
        struct test_buffer a = test_buffer_create(kind, 0, product.a.size);
        const char *verdict = NULL;
        for (size_t i = 0; i < count && !verdict; i++)
            if (seen[i] == a.data)
                verdict = verdict_with_a(&product, a);
        seen[count] = a.data;
        test_buffer_destroy(&a);
        if (verdict)
            return verdict;
    }
    test_product_destroy(&product);
    return "no address came back";
}

/* MEMORY: the host maps pages where a freed allocation was. The allocation is large, since the
 * driver keeps the addresses of small ones. */
static const char *reused_by_host(const char *const *parameters)
{
    struct test_product product = pool_product();
    struct test_buffer gone = test_buffer_create(test_memory_by_name(parameters[0]), 0, 128 << 20);
    test_buffer_destroy(&gone);
    struct test_buffer a = {.kind = TEST_PAGEABLE, .size = product.a.size};
    a.data = mmap(gone.data, a.size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (a.data != gone.data) {
        test_product_destroy(&product);
        return "the address is still taken";
    }
    const char *verdict = verdict_with_a(&product, a);
    CHECK_OK(munmap(a.data, a.size));
    return verdict;
}

/* [no_longer]: A is host memory that is, or once was, registered. */
static const char *registered(const char *const *parameters)
{
    struct test_product product = pool_product();
    struct test_buffer a = {.kind = TEST_PAGEABLE, .size = product.a.size};
    CHECK_OK(posix_memalign(&a.data, 65536, a.size));
    CHECK_OK(cuMemHostRegister(a.data, a.size, 0));
    if (word_is(parameters[0], "no_longer"))
        CHECK_OK(cuMemHostUnregister(a.data));
    const char *verdict = verdict_with_a(&product, a);
    if (!word_is(parameters[0], "no_longer"))
        CHECK_OK(cuMemHostUnregister(a.data));
    free(a.data);
    return verdict;
}

/* [remapped]: A straddles two mappings, as in PyTorch's expandable segments. */
static const char *adjoining(const char *const *parameters)
{
    struct test_product product = pool_product();
    size_t piece = test_vmm_granularity(0);
    CUdeviceptr base;
    CHECK_OK(cuMemAddressReserve(&base, 3 * piece, 0, 0, 0));
    test_vmm_map(base, piece, 0);
    test_vmm_map(base + piece, piece, 0);
    if (word_is(parameters[0], "remapped")) {
        CHECK_OK(cuMemUnmap(base, piece));
        test_vmm_map(base, piece, 0);
    }
    struct test_buffer a = product.a;
    a.kind = TEST_VMM;
    a.data = (void *)(base + piece - a.size / 2);
    const char *verdict = verdict_with_a(&product, a);
    CHECK_OK(cuMemUnmap(base, piece));
    CHECK_OK(cuMemUnmap(base + piece, piece));
    CHECK_OK(cuMemAddressFree(base, 3 * piece));
    return verdict;
}

/* [cut]: A has two columns, with unmapped padding between them. Cut, the first runs into it. */
static const char *sparse(const char *const *parameters)
{
    struct test_product product = pool_product();
    size_t piece = test_vmm_granularity(0), n = product.n;
    CUdeviceptr base;
    CHECK_OK(cuMemAddressReserve(&base, 4 * piece, 0, 0, 0));
    test_vmm_map(base, piece, 0);
    test_vmm_map(base + 2 * piece, 2 * piece, 0);
    struct test_buffer column = {TEST_VMM, 0, test_current_context(), NULL, n * sizeof(double)};
    CUdeviceptr a = base + piece - column.size;
    for (size_t j = 0; j < 2; j++) {
        column.data = (void *)(a + j * 2 * piece);
        test_buffer_fill(&column, TEST_PRODUCT_A);
    }
    test_buffer_fill(&product.b, 1);
    const double one = 1, zero = 0;
    cublasStatus_t status =
        cublasXtDgemm(scenario_handle(), CUBLAS_OP_N, CUBLAS_OP_N, n, n, 2, &one,
                      (double *)a + word_is(parameters[0], "cut"), 2 * piece / sizeof(double),
                      product.b.data, n, &zero, product.c.data, n);
    bool right = test_buffer_holds(&product.c, 2 * TEST_PRODUCT_A);
    CHECK_OK(cuMemUnmap(base, piece));
    CHECK_OK(cuMemUnmap(base + 2 * piece, 2 * piece));
    CHECK_OK(cuMemAddressFree(base, 4 * piece));
    test_product_destroy(&product);
    if (status)
        return outcome_format("status %d", status);
    return right ? "right" : "wrong";
}

/* m|n|k|alpha: that argument is zero, so the result does not depend on the freed A and B. */
static const char *unread(const char *const *parameters)
{
    const char *zero = parameters[0];
    struct test_product product = pool_product();
    test_buffer_destroy(&product.a);
    test_buffer_destroy(&product.b);
    size_t n = product.n;
    const double alpha = word_is(zero, "alpha") ? 0 : 1, beta = 2;
    cublasStatus_t status =
        cublasXtDgemm(scenario_handle(), CUBLAS_OP_N, CUBLAS_OP_N, word_is(zero, "m") ? 0 : n,
                      word_is(zero, "n") ? 0 : n, word_is(zero, "k") ? 0 : n, &alpha,
                      product.a.data, n, product.b.data, n, &beta, product.c.data, n);
    bool empty = word_is(zero, "m") || word_is(zero, "n");
    bool right = test_buffer_holds(&product.c, (empty ? 1 : beta) * TEST_PRODUCT_OLD_C);
    test_buffer_destroy(&product.c);
    if (status)
        return outcome_format("status %d", status);
    return right ? "right" : "wrong";
}

const struct scenario scenarios[] = {
    {"reused", reused},
    {"reused_by_host", reused_by_host},
    {"registered", registered},
    {"adjoining", adjoining},
    {"unread", unread},
    {"sparse", sparse},
    {0},
};
