/* Sixteen threads allocate, free, capture and call Xt at once. */
#include <stdint.h>

#include "test/scenarios/scenario.h"

enum {
    THREADS = 16,
    ROUNDS = 12,
    ORDER = 16
};

struct player {
    struct test_worker worker;
    int index;
    cublasXtHandle_t handle;
    CUfunction fill, spin;
    int right;
};

static bool multiply_after_a_slow_writer(const struct player *player, CUstream stream,
                                         const struct test_product *product)
{
    uint64_t nanoseconds = 500000;
    test_buffer_fill(&product->a, 0);
    CHECK_OK(
        cuLaunchKernel(player->spin, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&nanoseconds}, NULL));
    test_launch_fill(player->fill, stream, product->a.data, TEST_PRODUCT_A, (size_t)ORDER * ORDER);
    CHECK_OK(test_product_run(product, player->handle));
    return test_product_is_right(product);
}

static bool capture_a_fill(const struct player *player, CUstream stream,
                           const struct test_buffer *target)
{
    CUgraph graph;
    CUgraphExec executable;
    CHECK_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    test_launch_fill(player->fill, stream, target->data, player->index, (size_t)ORDER * ORDER);
    test_sleep(0.001);
    CHECK_OK(cuStreamEndCapture(stream, &graph));
    CHECK_OK(cuGraphInstantiate(&executable, graph, 0));
    CHECK_OK(cuGraphLaunch(executable, stream));
    CHECK_OK(cuStreamSynchronize(stream));
    CHECK_OK(cuGraphExecDestroy(executable));
    CHECK_OK(cuGraphDestroy(graph));
    return test_buffer_holds(target, player->index);
}

static void play(void *argument)
{
    static const enum test_memory kinds[] = {TEST_POOL, TEST_LEGACY, TEST_POOL, TEST_VMM,
                                             TEST_PINNED};
    struct player *player = argument;
    int device = player->index % test_device_count();
    test_use_device(device);
    player->fill = test_load_kernel("fill_f64");
    player->spin = test_load_kernel("spin");
    for (int round = 0; round < ROUNDS; round++) {
        size_t turn = (size_t)player->index + (size_t)round;
        CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
        struct test_product product =
            test_product_create(ORDER, kinds[turn % COUNT_OF(kinds)], device);
        player->right += turn % 4 ? multiply_after_a_slow_writer(player, stream, &product)
                                  : capture_a_fill(player, stream, &product.c);
        CHECK_OK(cuStreamDestroy(stream));
        test_product_destroy(&product);
    }
}

/* Handles come and go outside the play, since destroying one breaks any capture. Each is shared. */
static const char *crowd(const char *const *parameters)
{
    (void)parameters;
    cublasXtHandle_t handles[THREADS / 4];
    struct player players[THREADS];
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        handles[i] = test_xt_create_on_all();
        CHECK_OK(cublasXtSetBlockDim(handles[i], ORDER / 2));
    }
    for (int i = 0; i < THREADS; i++) {
        players[i] = (struct player){.index = i, .handle = handles[i / 4]};
        test_worker_start(&players[i].worker);
        test_worker_begin(&players[i].worker, play, &players[i]);
    }
    int right = 0;
    for (int i = 0; i < THREADS; i++) {
        test_worker_finish(&players[i].worker);
        test_worker_stop(&players[i].worker);
        right += players[i].right;
    }
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        CHECK_OK(cublasXtDestroy(handles[i]));
    return outcome_format("%d of %d right", right, THREADS * ROUNDS);
}

const struct scenario scenarios[] = {{"crowd", crowd}, {0}};
