/* Usage: job SCENE CALLS. Makes that many dgemm calls on pool operands, on every device.
 *   clean      frees everything
 *   leak       leaves the operands allocated
 *   unawaited  does not wait for a copy into A before each call
 *   freed      ends with one more call, after A was freed
 *   killed     dies of SIGKILL after the calls
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "test/support/support.h"

enum {
    ORDER = 64,
    TILE = 32
};

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    const char *scene = argv[1];
    test_use_device(0);
    struct test_product product = test_product_create(ORDER, TEST_POOL, 0);
    CUdeviceptr a = (CUdeviceptr)product.a.data;
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    cublasXtHandle_t handle = test_xt_create_on_all();
    CHECK_OK(cublasXtSetBlockDim(handle, TILE));

    for (long calls = strtol(argv[2], NULL, 10); calls > 0; calls--) {
        if (strcmp(scene, "unawaited") == 0)
            CHECK_OK(cuMemcpyDtoDAsync(a, (CUdeviceptr)product.b.data, product.a.size, stream));
        cublasStatus_t status = test_product_run(&product, handle);
        CHECK_OK(cuStreamSynchronize(stream));
        test_outcome("product", "%s", test_product_verdict(&product, status));
    }
    if (strcmp(scene, "killed") == 0)
        raise(SIGKILL);
    if (strcmp(scene, "freed") == 0) {
        CHECK_OK(cuMemFreeAsync(a, stream));
        CHECK_OK(cuStreamSynchronize(stream));
        return (int)test_product_run(&product, handle);
    }

    CHECK_OK(cublasXtDestroy(handle));
    CHECK_OK(cuStreamDestroy(stream));
    if (strcmp(scene, "leak") != 0)
        test_product_destroy(&product);
    return 0;
}
