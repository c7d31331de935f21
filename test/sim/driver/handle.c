/* Opaque handles, and the objects they stand for. */
#include "test/sim/driver/process.h"

#include <uthash.h>

struct record {
    const void *handle;
    const void *kind;
    void *object;
    UT_hash_handle hh;
};

static struct record *records;

static struct record *find_record(const void *handle)
{
    struct record *record;
    HASH_FIND_PTR(records, &handle, record);
    return record;
}

void *handle_open(const void *kind, void *object)
{
    void *handle = as_pointer(0x510000000000ULL + 16 * process_next_id());
    struct record *record = process_allocate(sizeof *record);
    *record = (struct record){.handle = handle, .kind = kind, .object = object};
    HASH_ADD_PTR(records, handle, record);
    return handle;
}

void *handle_find(const void *kind, const void *handle)
{
    const struct record *record = find_record(handle);
    return record && record->kind == kind ? record->object : NULL;
}

void handle_close(const void *handle)
{
    struct record *record = find_record(handle);
    if (!record)
        return;
    HASH_DEL(records, record);
    free(record);
}
