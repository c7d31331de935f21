#include "shim/registry/streams.h"

#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/recent.h"
#include "shim/base/thread.h"
#include "shim/base/tree.h"
#include "shim/cuda/driver.h"

#include <stdlib.h>
#include <string.h>

enum {
    RESERVE_COUNT = 16
};

struct entry {
    struct stream_info stream;
    struct tree_node by_handle;
    struct tree_node by_context;
};

struct capture {
    struct stream_info origin;
    struct capture *next;
};

static struct lock lock;    /* rank 5: the streams and captures */
static struct tree entries; /* group 0 by handle, and a group for each context handle */
static _Atomic uint64_t changes;
static struct capture *captures;
static atomic_bool may_be_capturing; /* spares each launch the lock */

/* Records for which the heap had no room, since a wait misses a stream that has none. A free place
 * has no handle. */
static struct stream_info reserve[RESERVE_COUNT];

/* Devices with a stream in a capture that may have begun on another. They stay so until no capture
 * is open, as nothing tells which one they joined. */
static device_set joined;

/* Devices on which a record was lost for lack of memory. */
static device_set streams_lost;
static device_set captures_lost;

static struct entry *find_entry(CUstream handle)
{
    return TREE_MEMBER(tree_find(&entries, 0, (uintptr_t)handle), struct entry, by_handle);
}

/* Steps through the streams that were made under a context's handle, starting from NULL. */
static struct entry *next_entry(const struct context_ref *context, const struct entry *last)
{
    uintptr_t from = last ? (uintptr_t)last->stream.handle + 1 : 0;
    return TREE_MEMBER(tree_at_least(&entries, (uintptr_t)context->handle, from), struct entry,
                       by_context);
}

static void delete_entry(struct entry *entry)
{
    if (!entry)
        return;
    tree_remove(&entries, &entry->by_handle);
    tree_remove(&entries, &entry->by_context);
    free(entry);
}

static struct stream_info *find_reserved(CUstream handle)
{
    for (int i = 0; i < RESERVE_COUNT; i++) {
        if (reserve[i].handle == handle)
            return &reserve[i];
    }
    return NULL;
}

static struct stream_info *find_record(CUstream handle)
{
    struct entry *entry = find_entry(handle);
    return entry ? &entry->stream : handle ? find_reserved(handle) : NULL;
}

static void delete_record(CUstream handle)
{
    struct stream_info *reserved = find_reserved(handle);
    changes++;
    if (reserved)
        reserved->handle = NULL;
    delete_entry(find_entry(handle));
}

void streams_add(const struct stream_info *stream)
{
    struct entry *entry = calloc(1, sizeof *entry);
    lock_take(&lock);
    delete_record(stream->handle);
    if (entry) {
        entry->stream = *stream;
        tree_insert(&entries, &entry->by_handle, 0, (uintptr_t)stream->handle);
        tree_insert(&entries, &entry->by_context, (uintptr_t)stream->context.handle,
                    (uintptr_t)stream->handle);
    } else {
        struct stream_info *place = find_reserved(NULL);
        if (place)
            *place = *stream;
        else
            streams_lost |= device_bit(stream->context.device);
    }
    lock_release(&lock);
}

void streams_remove(CUstream handle)
{
    lock_take(&lock);
    delete_record(handle);
    lock_release(&lock);
}

bool streams_has(CUstream handle)
{
    lock_take(&lock);
    bool has = find_record(handle) != NULL;
    lock_release(&lock);
    return has;
}

/* All but its context. */
static void describe_callers_stream(CUstream handle, struct stream_info *stream)
{
    stream->handle = handle;
    stream->site = NULL;
    stream->thread = thread_id();
    stream->owner = thread_serial();
    stream->blocking = stream_is_default(handle);
}

struct stream_info stream_of_caller(CUstream handle, const struct context_ref *context)
{
    struct stream_info stream = {.context = *context};
    describe_callers_stream(handle, &stream);
    return stream;
}

static bool copy_record(CUstream handle, struct stream_info *found)
{
    static SHIM_THREAD_LOCAL struct recent recent;
    static SHIM_THREAD_LOCAL struct stream_info last;
    if (recent_recall(&recent, handle, &changes, &last, found, sizeof last))
        return true;
    lock_take(&lock);
    const struct stream_info *record = find_record(handle);
    if (record) {
        *found = last = *record;
        recent_note(&recent, handle, &changes);
    }
    lock_release(&lock);
    return record != NULL;
}

bool streams_find(CUstream handle, struct stream_info *found)
{
    if (stream_is_default(handle)) {
        describe_callers_stream(handle, found);
        found->context = (struct context_ref){0};
        return contexts_resolve(driver_current_context(), &found->context);
    }
    if (copy_record(handle, found))
        return true;

    CUcontext context;
    unsigned flags;
    if (DRIVER_INSIST(cuStreamGetCtx, handle, &context) != CUDA_SUCCESS ||
        DRIVER_INSIST(cuStreamGetFlags, handle, &flags) != CUDA_SUCCESS)
        return false;
    *found = (struct stream_info){.handle = handle, .blocking = !(flags & CU_STREAM_NON_BLOCKING)};
    return contexts_resolve(context, &found->context);
}

bool streams_list(const struct context_ref *context, struct stream_info **list, size_t *count)
{
    *count = 0;
    lock_take(&lock);
    size_t most = RESERVE_COUNT;
    for (const struct entry *entry = NULL; (entry = next_entry(context, entry));)
        most++;
    *list = calloc(most, sizeof **list);
    for (const struct entry *entry = NULL; *list && (entry = next_entry(context, entry));) {
        if (context_is_same(&entry->stream.context, context))
            (*list)[(*count)++] = entry->stream;
    }
    for (int i = 0; i < RESERVE_COUNT && *list; i++) {
        if (reserve[i].handle && context_is_same(&reserve[i].context, context))
            (*list)[(*count)++] = reserve[i];
    }
    bool complete = *list && !(streams_lost & device_bit(context->device));
    lock_release(&lock);
    return complete;
}

/* An `origin` with a null handle stands for every stream of its context. */
static void delete_captures(const struct stream_info *origin)
{
    for (struct capture **link = &captures; *link;) {
        struct capture *capture = *link;
        if (origin->handle ? stream_is_same(&capture->origin, origin)
                           : context_is_same(&capture->origin.context, &origin->context)) {
            *link = capture->next;
            free(capture);
        } else {
            link = &capture->next;
        }
    }
    may_be_capturing = captures || captures_lost;
    if (!may_be_capturing)
        joined = 0;
}

void streams_remove_context(const struct context_ref *context)
{
    lock_take(&lock);
    changes++;
    for (struct entry *entry = next_entry(context, NULL), *next; entry; entry = next) {
        next = next_entry(context, entry);
        if (context_is_same(&entry->stream.context, context))
            delete_entry(entry);
    }
    for (int i = 0; i < RESERVE_COUNT; i++) {
        if (context_is_same(&reserve[i].context, context))
            reserve[i].handle = NULL;
    }
    delete_captures(&(struct stream_info){.context = *context});
    lock_release(&lock);
}

void captures_add(const struct stream_info *origin)
{
    struct capture *capture = malloc(sizeof *capture);
    lock_take(&lock);
    may_be_capturing = true;
    if (capture) {
        *capture = (struct capture){*origin, captures};
        captures = capture;
    } else {
        captures_lost |= device_bit(origin->context.device);
    }
    lock_release(&lock);
}

void captures_remove(const struct stream_info *origin)
{
    lock_take(&lock);
    delete_captures(origin);
    lock_release(&lock);
}

/* The lock is held. */
static device_set capturing_devices(void)
{
    device_set devices = captures_lost | joined;
    for (const struct capture *capture = captures; capture; capture = capture->next)
        devices |= device_bit(capture->origin.context.device);
    return devices;
}

void captures_note_member(int device)
{
    lock_take(&lock);
    if (capturing_devices() & ~device_bit(device))
        joined |= device_bit(device);
    lock_release(&lock);
}

bool captures_open_among(device_set devices)
{
    if (!may_be_capturing)
        return false;
    lock_take(&lock);
    bool open = (capturing_devices() & devices) != 0;
    lock_release(&lock);
    return open;
}

AFTER_FORK(reset_streams)
{
    lock_reset(&lock);
    changes++;
    entries.root = NULL;
    memset(reserve, 0, sizeof reserve);
    captures = NULL;
    joined = 0;
}
