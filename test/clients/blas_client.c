/* A program that knows only the Fortran BLAS. Preloading NVBLAS sends its dgemm to Xt. */
#include "test/clients/tiny_blas.h"
#include "test/support/support.h"

int main(void)
{
    static const int orders[] = {512, 1100};
    const double one = 1, zero = 0;
    bool right = true;
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        const int *n = &orders[i];
        struct test_product product = test_product_create((size_t)*n, TEST_PAGEABLE, 0);
        dgemm_("N", "N", n, n, n, &one, product.a.data, n, product.b.data, n, &zero, product.c.data,
               n);
        right &= test_product_is_right(&product);
        test_product_destroy(&product);
    }
    test_outcome("dgemm", "%s, %d on the CPU", right ? "right" : "wrong", tiny_blas_calls());
    test_print_counters();
    return 0;
}
