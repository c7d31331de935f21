/* Xt calls made while a graph is being captured. */
#include "test/scenarios/late.h"

static const double captured_value = 5;

struct capture {
    CUstreamCaptureMode mode;
    bool through_ptsz;
    CUstream origin;
    CUstream joined; /* or NULL */
    CUevent event;
    CUevent rejoin_event;
    struct test_buffer target; /* what the captured kernel fills */
    struct late_work late;
    bool survived;
};

static CUstreamCaptureMode mode_by_name(const char *name)
{
    if (word_is(name, "global"))
        return CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (word_is(name, "relaxed"))
        return CU_STREAM_CAPTURE_MODE_RELAXED;
    CHECK(word_is(name, "thread_local"));
    return CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
}

static void capture_create(struct capture *capture, const char *mode, const char *kind)
{
    *capture = (struct capture){.mode = mode_by_name(mode), .through_ptsz = word_is(kind, "ptsz")};
    bool elsewhere = word_is(kind, "joined_to_device_1");
    if (elsewhere)
        test_use_device(1);
    if (capture->through_ptsz || word_is(kind, "per_thread"))
        capture->origin = CU_STREAM_PER_THREAD;
    else
        capture->origin =
            test_create_stream(word_is(kind, "blocking") ? 0 : CU_STREAM_NON_BLOCKING);
    CHECK_OK(cuEventCreate(&capture->event, CU_EVENT_DISABLE_TIMING));
    test_use_device(0);
    if (elsewhere || word_is(kind, "joined"))
        capture->joined = test_create_stream(CU_STREAM_NON_BLOCKING);
    CHECK_OK(cuEventCreate(&capture->rejoin_event, CU_EVENT_DISABLE_TIMING));
    capture->target = test_buffer_create(elsewhere ? TEST_PINNED : TEST_LEGACY, 0, sizeof(double));
    test_buffer_fill(&capture->target, 0);
}

static void capture_destroy(struct capture *capture)
{
    if (capture->origin != CU_STREAM_PER_THREAD)
        CHECK_OK(cuStreamDestroy(capture->origin));
    if (capture->joined)
        CHECK_OK(cuStreamDestroy(capture->joined));
    CHECK_OK(cuEventDestroy(capture->event));
    CHECK_OK(cuEventDestroy(capture->rejoin_event));
    test_buffer_destroy(&capture->target);
}

static CUstream working_stream(const struct capture *capture)
{
    return capture->joined ? capture->joined : capture->origin;
}

static void queue_on_capturing_stream(void *argument)
{
    struct capture *capture = argument;
    test_use_device(0);
    late_queue_on(&capture->late, working_stream(capture));
}

/* As a program built with per-thread default streams does, where stream 0 is the thread's own. */
static void begin_through_ptsz(const struct capture *capture)
{
    CUresult (*begin)(CUstream, CUstreamCaptureMode);
    CHECK_OK(cuGetProcAddress("cuStreamBeginCapture", (void **)&begin, 12000,
                              CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    CHECK_OK(begin(NULL, capture->mode));
}

static void capture_begin(void *argument)
{
    struct capture *capture = argument;
    test_use_device(0);
    if (capture->through_ptsz)
        begin_through_ptsz(capture);
    else
        CHECK_OK(cuStreamBeginCapture(capture->origin, capture->mode));
    if (capture->joined) {
        CHECK_OK(cuEventRecord(capture->event, capture->origin));
        CHECK_OK(cuStreamWaitEvent(capture->joined, capture->event, 0));
    }
    test_launch_fill(capture->late.fill, working_stream(capture), capture->target.data,
                     captured_value, 1);
}

static void capture_end(void *argument)
{
    struct capture *capture = argument;
    bool rejoined =
        !capture->joined || (!cuEventRecord(capture->rejoin_event, capture->joined) &&
                             !cuStreamWaitEvent(capture->origin, capture->rejoin_event, 0));
    CUgraph graph;
    if (cuStreamEndCapture(capture->origin, &graph) || !rejoined)
        return;
    CUgraphExec executable;
    CHECK_OK(cuGraphInstantiate(&executable, graph, 0));
    CHECK_OK(cuGraphLaunch(executable, capture->origin));
    CHECK_OK(cuStreamSynchronize(capture->origin));
    CHECK_OK(cuGraphExecDestroy(executable));
    CHECK_OK(cuGraphDestroy(graph));
    capture->survived = test_buffer_holds(&capture->target, captured_value);
}

static void run_on(struct test_worker *worker, void (*job)(void *), struct capture *capture)
{
    if (worker)
        test_worker_do(worker, job, capture);
    else
        job(capture);
}

/* MODE/CAPTURING STREAM[/before|during/WRITER'S STREAM], where the last may be "capturing". */
static const char *call_during_capture(struct test_worker *capturer, const char *const *parameters)
{
    const char *when = parameters[2], *where = parameters[3];
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    scenario_warm_up(&product, scenario_handle());
    struct capture capture;
    capture_create(&capture, parameters[0], parameters[1]);
    late_prepare(&capture.late, *when ? LATE_WRITE_A : LATE_NOTHING, &product);

    if (word_is(where, "capturing"))
        run_on(capturer, queue_on_capturing_stream, &capture);
    else if (word_is(when, "before"))
        late_queue(&capture.late, where);
    run_on(capturer, capture_begin, &capture);
    if (word_is(when, "during"))
        late_queue(&capture.late, where);
    cublasStatus_t status = test_product_run(&product, scenario_handle());
    if (*when)
        test_gate_open(&capture.late.gate);
    run_on(capturer, capture_end, &capture);

    const char *verdict = late_finish(&capture.late, status);
    capture_destroy(&capture);
    test_product_destroy(&product);
    return capture.survived ? outcome_format("%s, capture survives", verdict) : "capture broken";
}

static const char *other_thread(const char *const *parameters)
{
    struct test_worker capturer;
    test_worker_start(&capturer);
    const char *outcome = call_during_capture(&capturer, parameters);
    test_worker_stop(&capturer);
    return outcome;
}

static const char *own_thread(const char *const *parameters)
{
    return call_during_capture(NULL, parameters);
}

/* MODE: the calling thread's capture mode outlasts a call that has to wait during a capture. */
static const char *thread_mode(const char *const *parameters)
{
    CUstreamCaptureMode mode = mode_by_name(parameters[0]);
    CHECK_OK(cuThreadExchangeStreamCaptureMode(&mode));
    other_thread((const char *[]){"relaxed", "nonblocking", "before", "nonblocking"});
    CHECK_OK(cuThreadExchangeStreamCaptureMode(&mode));
    return mode == mode_by_name(parameters[0]) ? "kept" : "changed";
}

static void retain_and_release(void *stop)
{
    while (!atomic_load((atomic_bool *)stop)) {
        CUcontext context;
        CHECK_OK(cuDevicePrimaryCtxRetain(&context, 0));
        CHECK_OK(cuDevicePrimaryCtxRelease(0));
    }
}

/* As other_thread, while a third thread keeps taking and dropping a reference to the context. */
static const char *amid_releases(const char *const *parameters)
{
    atomic_bool stop = false;
    struct test_worker releaser;
    test_worker_start(&releaser);
    test_worker_begin(&releaser, retain_and_release, &stop);
    const char *outcome = other_thread(parameters);
    atomic_store(&stop, true);
    test_worker_finish(&releaser);
    test_worker_stop(&releaser);
    return outcome;
}

/* With no Xt handle, a capture begins while one blocking stream is held up. Another still runs. */
static const char *bystander(const char *const *parameters)
{
    (void)parameters;
    struct capture capture;
    capture_create(&capture, "relaxed", "nonblocking");
    capture.late.fill = test_load_kernel("fill_f64");
    CUstream held = test_create_stream(0), other = test_create_stream(0);
    struct test_gate gate = {.limit = 5};
    test_gate_close(&gate, held);
    capture_begin(&capture);
    capture_end(&capture);
    test_launch_fill(capture.late.fill, other, capture.target.data, 0, 1);
    CHECK_OK(cuStreamSynchronize(other));
    test_gate_open(&gate);
    CHECK_OK(cuStreamDestroy(held));
    CHECK_OK(cuStreamDestroy(other));
    capture_destroy(&capture);
    return gate.expired ? "held up" : "runs";
}

const struct scenario scenarios[] = {
    {"bystander", bystander},   {"amid_releases", amid_releases}, {"other_thread", other_thread},
    {"own_thread", own_thread}, {"thread_mode", thread_mode},     {0},
};
