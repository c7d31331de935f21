#include "shim/order/gather.h"

#include "shim/base/settings.h"
#include "shim/base/thread.h"
#include "shim/call/kernel.h"
#include "shim/cuda/driver.h"
#include "shim/order/confirm.h"
#include "shim/order/grade.h"
#include "shim/order/memory.h"
#include "shim/registry/follow.h"
#include "shim/registry/pointer.h"
#include "tracer/stack/stack.h"

enum {
    BATCH_CAPACITY = 32,
    MAX_REACH_ROUNDS = 1024,
};

static verdict_listener listener;

void order_listen(verdict_listener new_listener)
{
    listener = new_listener;
}

void order_tell(const struct hook_call *call, const struct verdict *verdict)
{
    if (listener && (verdict->count > 0 || verdict->unchecked))
        listener(call, verdict);
}

/* Collects the accesses of one call, so that the usual call takes the model's lock once. */
struct batch {
    const struct hook_call *call;
    struct work work;
    struct step step;
    bool is_preview;
    bool may_lack_output; /* a word that could take a kernel's results is not among the accesses */
    struct work_access accesses[BATCH_CAPACITY];
};

static struct work work_of(const struct hook_call *call)
{
    return (struct work){call->row->symbol, .thread = thread_id(), .site = call->site};
}

/* A copy that names its contexts works at each end from that end's own device. */
static void describe_runner(const struct hook_call *call, struct work *work)
{
    bool refused = call->status != 0;
    work->needs_access = refused || call->event.kind != EVENT_TRANSFER;
    work->device =
        (int16_t)(refused && hook_names_contexts(call) ? NO_DEVICE : call->stream.context.device);
}

static void begin_batch(struct batch *batch, const struct hook_call *call, struct verdict *verdict)
{
    batch->call = call;
    batch->work = work_of(call);
    describe_runner(call, &batch->work);
    batch->step = (struct step){&call->stream, batch->accesses, .verdict = verdict,
                                .refused = call->status != 0};
    batch->is_preview = batch->may_lack_output = false;
    if (call->event.kind == EVENT_KERNEL)
        batch->work.kernel = kernel_lasting_name(call);
}

static void flush(struct batch *batch)
{
    const struct call_event *event = &batch->call->event;
    CUgraphExec graph = event->kind == EVENT_GRAPH_LAUNCH ? event->object : NULL;
    if (event->kind == EVENT_KERNEL && !batch->may_lack_output)
        grade_parameters(batch->accesses, batch->step.count);
    if (batch->is_preview)
        order_preview_step(&batch->step, graph);
    else if (graph)
        order_launch_graph(&batch->step, &(struct work){.graph = graph, .site = batch->work.site});
    else
        order_step(&batch->step);
    batch->step.count = batch->step.kernels = 0;
}

static struct access *next_access(struct batch *batch)
{
    if (batch->step.count == BATCH_CAPACITY) {
        batch->may_lack_output = true;
        flush(batch);
    }
    struct work_access *next = &batch->accesses[batch->step.count++];
    next->work = batch->work;
    return &next->access;
}

static bool add_access(void *user, const struct access *access)
{
    struct batch *batch = user;
    struct pointer_facts facts;
    /* Pageable bytes have been copied to the driver's own buffer by now. */
    if (batch->call->event.kind == EVENT_TRANSFER && access->use == USE_READ &&
        !batch->is_preview && pointer_ask_driver((const void *)access->region.start, &facts) &&
        facts.kind == MEMORY_PAGEABLE)
        return true;
    blocks_expect(access->region.start, BLOCK_TO_USE);
    *next_access(batch) = *access;
    return true;
}

/* A framework's structures have thousands of words, most of which are sizes or rubbish. */
static bool add_word(const void *user, const struct kernel_word *word)
{
    struct batch *batch = (struct batch *)user;
    uintptr_t address = (uintptr_t)word->value;
    if (word->type == PARAMETER_VALUE && memory_passes_over_member(address)) {
        batch->may_lack_output |= grade_may_be_output(address);
    } else {
        blocks_expect(address, BLOCK_TO_USE);
        access_set_word(next_access(batch), word);
    }
    return true;
}

static void add_accesses(struct batch *batch)
{
    if (batch->call->event.kind == EVENT_KERNEL)
        kernel_visit_words(batch->call, add_word, batch);
    else
        accesses_visit(batch->call, add_access, batch);
}

void gather_preview(const struct hook_call *call, struct verdict *verdict)
{
    struct batch batch;
    begin_batch(&batch, call, verdict);
    batch.is_preview = true;
    add_accesses(&batch);
    flush(&batch);
    confirm_verdict(verdict);
}

static unsigned checks_on_return(const struct hook_call *call)
{
    bool launches = call->row->flags & HOOK_LAUNCH;
    if (!shim_settings.scope_all)
        return launches && shim_settings.log_level > 0 ? CHECK_DEATH | CHECK_REACH : 0;
    return (gather_may_crash(call) ? 0 : CHECK_DEATH) | CHECK_BIRTH | CHECK_RACE | CHECK_REACH;
}

static bool is_on_device(const void *pointer)
{
    struct pointer_facts facts;
    return pointer_ask_driver(pointer, &facts) && facts.on_device;
}

static void describe_unseen(const struct hook_call *call, struct batch *batch)
{
    enum event_kind kind = call->event.kind;
    batch->step.opaque =
        kind == EVENT_HOST_FUNCTION || kind == EVENT_UNKNOWN_WORK ||
        (kind == EVENT_KERNEL && (!*batch->work.kernel || !DRIVER_HAS(cuFuncGetParamInfo)));
    /* A flag in host memory is most likely the host's to set, as with a host function. */
    batch->step.waits_unseen = kind == EVENT_UNKNOWN_WORK || kind == EVENT_VALUE_BATCH ||
                               (kind == EVENT_WAIT_VALUE && is_on_device(call->event.pointer));
}

static void blame_launch(const struct suspect *launch, const struct verdict *verdict)
{
    for (int i = 0; i < verdict->count; i++) {
        const struct order_hazard *hazard = &verdict->hazards[i];
        if (hazard->kind == ORDER_USE_AFTER_FREE || hazard->kind == ORDER_INACCESSIBLE)
            order_blame(launch->mark.tick, hazard);
    }
}

/* Each answer of the driver's is remembered, so a round gets to the questions that the last left.
 * It stops at the first round that finds a hazard. */
static void finish_reach(const struct hook_call *call, struct verdict *verdict)
{
    bool found = false;
    for (int i = 0; i < verdict->count; i++)
        found |= verdict->hazards[i].kind == ORDER_INACCESSIBLE;
    for (int round = 0; verdict->needs_more_reach && !found; round++) {
        struct verdict more;
        verdict_begin(&more, CHECK_REACH);
        gather_preview(call, &more);
        found = more.count > 0;
        if (found)
            verdict->hazards[verdict->count < VERDICT_CAPACITY ? verdict->count++ : 0] =
                more.hazards[0];
        verdict->unchecked |= round == MAX_REACH_ROUNDS;
        verdict->needs_more_reach = more.needs_more_reach && round < MAX_REACH_ROUNDS;
    }
}

void gather_submit(const struct hook_call *call, enum gathering gathering)
{
    enum event_kind kind = call->event.kind;
    bool is_suspect = shim_settings.log_level > 0 && call->row->flags & HOOK_LAUNCH;
    struct batch batch;
    struct verdict verdict;
    struct suspect launch;
    verdict_begin(&verdict, checks_on_return(call));
    begin_batch(&batch, call, &verdict);
    batch.is_preview = gathering == GATHER_FINISHED;
    batch.work.is_tail = gathering == GATHER_TAIL;
    if (is_suspect || (shim_settings.mode == MODE_CHECK && gathering <= GATHER_TAIL))
        batch.work.site = stack_capture_site(call->site);
    if (gathering != GATHER_SUSPECT) {
        batch.step.kernels = kind == EVENT_KERNEL;
        describe_unseen(call, &batch);
        add_accesses(&batch);
    }
    if (is_suspect) {
        launch = (struct suspect){batch.work, call->stream.handle,
                                  .device = call->stream.context.device};
        kernel_shape(call, launch.grid, launch.block);
        batch.step.suspect = &launch;
    }
    flush(&batch);
    if (gathering == GATHER_FINISHED)
        order_submit(&call->stream, NULL, 0, 0, NULL);
    confirm_verdict(&verdict);
    finish_reach(call, &verdict);
    if (is_suspect)
        blame_launch(&launch, &verdict);
    if (shim_settings.scope_all)
        order_tell(call, &verdict);
}

static void add_foreign_stream(const struct hook_call *call, struct verdict *verdict)
{
    struct context_ref current;
    if (!contexts_find(driver_current_context(), &current) ||
        current.device == call->stream.context.device)
        return;
    verdict->hazards[verdict->count++] = (struct order_hazard){
        .kind = ORDER_INACCESSIBLE,
        .certain = true,
        .owner = call->stream.context.device,
        .later = {.what.work = work_of(call), .stream = {call->stream.handle, current}},
    };
}

void gather_failure(const struct hook_call *call)
{
    struct verdict verdict;
    /* Outside a capture, freed memory was looked for on entry. */
    verdict_begin(&verdict, CHECK_REACH | (order_is_capturing(&call->stream) ? CHECK_DEATH : 0));
    if (call->event.kind == EVENT_TRANSFER && call->status == CUDA_ERROR_INVALID_VALUE) {
        gather_preview(call, &verdict);
        /* A copy needs no access to legacy memory, so it failed for another reason. */
        int kept = 0;
        for (int i = 0; i < verdict.count; i++) {
            if (verdict.hazards[i].kind != ORDER_INACCESSIBLE ||
                verdict.hazards[i].memory.kind != MEMORY_LEGACY || call->row->flags & HOOK_MEMSET)
                verdict.hazards[kept++] = verdict.hazards[i];
        }
        verdict.count = kept;
    } else if ((call->event.kind == EVENT_KERNEL && call->status == CUDA_ERROR_INVALID_HANDLE) ||
               (call->event.kind == EVENT_BLAS && call->status == CUBLAS_STATUS_EXECUTION_FAILED)) {
        add_foreign_stream(call, &verdict);
    }
    order_tell(call, &verdict);
}

void gather_allocation(struct hook_call *call, bool followed)
{
    const struct call_event *event = &call->event;
    blocks_expect((uintptr_t)event->made, BLOCK_WHOLE);
    const struct stream_info *stream =
        event->kind == EVENT_POOL_ALLOCATE ? registry_stream_of(call) : NULL;
    struct allocation record;
    if (!registry_allocation_of(call, &record))
        return;
    bool ends_with_context = record.kind != MEMORY_POOL && record.kind != MEMORY_VMM;
    struct arrival arrival = {
        .info = {record.base, record.size, call->site, .kind = record.kind},
        .work = work_of(call),
        .context = ends_with_context ? record.context : NULL,
        .can_linger = event->kind == EVENT_POOL_ALLOCATE || event->kind == EVENT_ALLOCATE_LEGACY,
    };
    if (record.kind == MEMORY_LEGACY && shim_settings.scope_all)
        arrival.info.buffer_id = pointer_buffer_id((const void *)record.base);
    if (record.kind == MEMORY_PINNED || record.kind == MEMORY_MANAGED ||
        event->kind == EVENT_OPEN_IPC)
        arrival.users = ALL_DEVICES;
    else if (stream && !event->pool)
        arrival.users = device_bit(stream->context.device);
    order_allocate(followed ? stream : NULL, &arrival);
}

/* For the host, the stream has no handle and the device is that of the memory's context. */
static bool describe_free(struct hook_call *call, struct stream_info *stream,
                          struct work_access *free)
{
    struct pointer_facts facts;
    struct region region = region_of_range((uintptr_t)call->event.pointer, 1);
    *free = (struct work_access){{region, USE_FREE, .parameter = -1}, work_of(call)};
    if (call->event.kind == EVENT_POOL_FREE) {
        *stream = registry_stream_of(call) ? call->stream : (struct stream_info){0};
        return stream->handle != NULL;
    }
    bool is_known = pointer_ask_driver(call->event.pointer, &facts);
    *stream = (struct stream_info){.context.device = is_known ? facts.device : NO_DEVICE};
    return true;
}

bool gather_free(struct hook_call *call, const struct clock *wait, bool followed)
{
    struct stream_info stream;
    struct work_access free;
    struct verdict verdict;
    blocks_expect((uintptr_t)call->event.pointer, BLOCK_WHOLE);
    if (!call->event.pointer || !describe_free(call, &stream, &free))
        return false;
    struct step step = {&stream, &free, 1, .verdict = &verdict};
    verdict_begin(&verdict, followed ? CHECK_DEATH : 0);
    /* One call can unmap several mappings. */
    uintptr_t end = free.access.region.start + call->event.bytes;
    bool ended = false, can_linger;
    size_t size = 0;
    do {
        free.access.region.start += size;
        size = call->event.bytes ? order_size_at(free.access.region.start, &can_linger) : 0;
        ended |= order_free(&step, wait);
    } while (size > 0 && free.access.region.start + size < end);
    bool is_cured = call->event.answered && call->status == CUDA_SUCCESS;
    if (shim_settings.scope_all && !is_cured) {
        confirm_verdict(&verdict);
        order_tell(call, &verdict);
    }
    return ended;
}

void gather_preview_free(struct hook_call *call, const struct clock *wait, struct verdict *verdict)
{
    struct stream_info stream;
    struct work_access free;
    if (call->event.pointer && describe_free(call, &stream, &free))
        order_preview_free(&(struct step){&stream, &free, 1, .verdict = verdict}, wait);
    confirm_verdict(verdict);
}
