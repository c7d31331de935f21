#include "shim/hook/dispatch.h"

#include "shim/base/fork.h"
#include "shim/base/settings.h"
#include "shim/check/accepted.h"
#include "shim/check/tally.h"
#include "shim/cuda/driver.h"
#include "shim/loader/iteration.h"
#include "shim/xt/room.h"
#include "tracer/output/warning.h"

#include <unistd.h>

enum state {
    STATE_NEW,
    STATE_OFF,
    STATE_ON,
};

static _Atomic enum state state;

SHIM_THREAD_LOCAL int hook_current_id = HOOK_COUNT;

/* Holds the id of an open HOOK_TRANSPARENT call, and any other value outside one. Such a call stays
 * out of hook_current_id, so that the calls which it makes do not count as nested. */
static SHIM_THREAD_LOCAL int transparent_id = HOOK_COUNT;

static int *id_holder(const struct hook_row *row)
{
    return row->flags & HOOK_TRANSPARENT ? &transparent_id : &hook_current_id;
}

static void warn_of_setting(const char *message, void *user)
{
    (void)user;
    warning_printf("setting", "%s", message);
}

static void start(void)
{
    int caller_errno = errno;
    settings_parse(environ, &shim_settings, NULL, NULL);
    tally_attach();
    tally_add(TALLY_SWITCHED_OFF, shim_settings.mode == MODE_OFF);
    tally_add(TALLY_OTHER_MODES, shim_settings.mode != MODE_CHECK);
    if (shim_settings.mode != MODE_OFF) {
        /* Complaints go where the settings say, so they take a second reading. */
        struct settings again;
        pthread_atfork(NULL, NULL, fork_run_handlers);
        iteration_exclude_forks();
        observe_start();
        settings_parse(environ, &again, warn_of_setting, NULL);
        accepted_load();
        for (int i = 0; i < SUBSCRIBER_START; i++)
            subscribers[i].subscribe();
    }
    state = shim_settings.mode == MODE_OFF ? STATE_OFF : STATE_ON;
    events_subscribe(SUBSCRIBER_START, 0);
    errno = caller_errno;
}

bool hook_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (__builtin_expect(state == STATE_NEW, 0)) {
        lock_begin_holding();
        pthread_once(&once, start);
        lock_end_holding();
    }
    return state == STATE_ON;
}

static void begin_call(struct hook_call *call)
{
    call->row = &hook_rows[call->id];
    call->status = 0;
    call->outer_id = hook_current_id;
    call->audience = 0;
    /* The same function twice in a row is another interposer passing one call on. */
    call->bypassed = thread_holds_lock() || !hook_start() || *id_holder(call->row) == (int)call->id;
}

bool hook_enter_fully(struct hook_call *call, enum binding binding, hook_before_fn before)
{
    if (!call->real && !(call->real = bindings_resolve(call->id, binding))) {
        /* A program that tests a weak symbol finds the shim's export even with no CUDA loaded. */
        call->status = cuda_libraries[hook_rows[call->id].library].no_such_function;
        call->bypassed = true;
        return false;
    }
    begin_call(call);
    if (call->bypassed)
        return true;
    *id_holder(call->row) = (int)call->id;
    unsigned audience = call->audience = event_audiences[call->event.kind];
    int caller_errno = errno;
    /* Unrolled, each call is direct, and needs no prediction that the program has pushed out. */
#pragma GCC unroll 16
    for (int i = 0; i < SUBSCRIBER_START; i++) {
        if (audience >> i & 1)
            subscribers[i].enter(call);
    }
    bool forward = !call->event.answered && (!before || before(call));
    errno = caller_errno;
    return forward;
}

int hook_leave_fully(struct hook_call *call, hook_after_fn after)
{
    if (call->bypassed)
        return call->status;
    int real_errno = errno;
    decode_return(call);
    if (after)
        after(call);
    unsigned audience =
        call->audience | (event_audiences[call->event.kind] & 1U << SUBSCRIBER_FENCING);
#pragma GCC unroll 16
    for (int i = SUBSCRIBER_START - 1; i >= 0; i--) {
        if (audience >> i & 1 && subscribers[i].leave)
            subscribers[i].leave(call);
    }
    errno = real_errno;
    *id_holder(call->row) = call->outer_id;
    return call->status;
}

void hook_leave_late(struct hook_call *call, int status)
{
    begin_call(call);
    call->status = status;
    hook_leave_fully(call, NULL);
}

bool hook_make_room(struct hook_call *call, struct claim *claim)
{
    int real_errno = errno;
    bool made =
        !call->bypassed && room_claim_for_program(claim, registry_allocating_device(call),
                                                  call->event.bytes, cublas_holds_code(call->site));
    errno = real_errno;
    return made;
}

bool hook_make_delayed_free(struct hook_call *call, int repeats)
{
    int real_errno = errno;
    bool made = !call->bypassed && cure_relieve_shortage(call, repeats);
    errno = real_errno;
    return made;
}
