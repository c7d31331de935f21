#include "test/scenarios/late.h"

void late_prepare(struct late_work *late, enum late_action action,
                  const struct test_product *product)
{
    *late = (struct late_work){
        .action = action,
        .product = product,
        .context = test_current_context(),
        .fill = test_load_kernel("fill_f64"),
        .gate = {.opens_when_awaited = true, .limit = 3},
    };
    /* With a host operand, stock Xt waits for the device after it has written C. */
    if (!test_memory_on_device(product->c.kind))
        late->gate.opens_on_change = product->c.data;
    if (action == LATE_WRITE_A)
        test_buffer_fill(&product->a, 0);
    if (action == LATE_READ_C)
        late->copy_of_c = test_buffer_create(TEST_LEGACY, 0, product->c.size);
    test_worker_start(&late->other_thread);
}

void late_queue_on(struct late_work *late, CUstream stream)
{
    const struct test_product *product = late->product;
    late->stream = stream;
    test_gate_close(&late->gate, stream);
    if (late->action == LATE_WRITE_A)
        test_launch_fill(late->fill, stream, product->a.data, TEST_PRODUCT_A,
                         product->n * product->n);
    if (late->action == LATE_READ_C)
        CHECK_OK(cuMemcpyAsync((CUdeviceptr)late->copy_of_c.data, (CUdeviceptr)product->c.data,
                               product->c.size, stream));
}

static void queue_per_thread(void *argument)
{
    struct late_work *late = argument;
    CHECK_OK(cuCtxSetCurrent(late->context));
    late_queue_on(late, CU_STREAM_PER_THREAD);
}

void late_queue(struct late_work *late, const char *kind)
{
    if (word_is(kind, "legacy")) {
        late_queue_on(late, CU_STREAM_LEGACY);
    } else if (word_is(kind, "per_thread")) {
        queue_per_thread(late);
    } else if (word_is(kind, "other_thread")) {
        test_worker_do(&late->other_thread, queue_per_thread, late);
    } else if (word_is(kind, "destroyed")) {
        late_queue_on(late, test_create_stream(CU_STREAM_NON_BLOCKING));
        CHECK_OK(cuStreamDestroy(late->stream));
    } else {
        bool blocking = word_is(kind, "blocking");
        CHECK(blocking || word_is(kind, "nonblocking"));
        late_queue_on(late, test_create_stream(blocking ? 0 : CU_STREAM_NON_BLOCKING));
        late->owns_stream = true;
    }
}

const char *late_finish(struct late_work *late, cublasStatus_t status)
{
    if (late->stream)
        test_gate_open(&late->gate);
    CHECK_OK(cuCtxSetCurrent(late->context));
    CHECK_OK(cuCtxSynchronize());
    if (late->owns_stream)
        CHECK_OK(cuStreamDestroy(late->stream));
    test_worker_stop(&late->other_thread);

    const char *verdict = test_product_verdict(late->product, status);
    if (late->action == LATE_READ_C) {
        if (!test_buffer_holds(&late->copy_of_c, TEST_PRODUCT_OLD_C))
            verdict = "wrong";
        test_buffer_destroy(&late->copy_of_c);
    }
    return verdict;
}
