/* Calls Xt while dlopen holds the loader's lock, which Xt's worker thread then cannot take. */
#include "test/support/support.h"

__attribute__((constructor)) static void multiply_early(void)
{
    struct test_product product = test_product_create(8, TEST_LEGACY, 0);
    cublasXtHandle_t handle = test_xt_create_on_all();
    CHECK_OK(test_product_run(&product, handle));
    CHECK_OK(cublasXtDestroy(handle));
}
