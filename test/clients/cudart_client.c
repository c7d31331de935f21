/* A runtime-API program. cudart, shared or static, reaches the driver through cuGetProcAddress, so
 * each scenario goes right only if the shim is on that route. */
#include <cuda_runtime_api.h>

#include "test/scenarios/late.h"

static cudaStream_t stream;

static struct test_product runtime_product(void)
{
    CHECK_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    struct test_product product = {.n = SCENARIO_N};
    struct test_buffer *buffers[] = {&product.a, &product.b, &product.c};
    long long seen = test_counter("allocations");
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        *buffers[i] = (struct test_buffer){.kind = TEST_POOL,
                                           .context = test_current_context(),
                                           .size = test_product_bytes(product.n)};
        CHECK_OK(cudaMallocAsync(&buffers[i]->data, buffers[i]->size, stream));
    }
    CHECK(!test_shim_loaded() || test_counter("allocations") >= seen + 3);
    CHECK_OK(cudaStreamSynchronize(stream));
    test_product_load(&product);
    scenario_warm_up(&product, scenario_handle());
    return product;
}

/* [captured]: the stream then begins a capture, which a wait for the context would break. */
static const char *writer(const char *const *parameters)
{
    bool captured = word_is(parameters[0], "captured");
    struct test_product product = runtime_product();
    struct late_work late;
    cudaGraph_t graph;
    late_prepare(&late, LATE_WRITE_A, &product);
    late_queue_on(&late, stream);
    if (captured)
        CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    cublasStatus_t status = test_product_run(&product, scenario_handle());
    if (captured)
        CHECK_OK(cudaStreamEndCapture(stream, &graph));
    return late_finish(&late, status);
}

static const char *freed(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = runtime_product();
    CHECK_OK(cudaFreeAsync(product.a.data, stream));
    return test_product_verdict(&product, test_product_run(&product, scenario_handle()));
}

const struct scenario scenarios[] = {{"writer", writer}, {"freed", freed}, {0}};
