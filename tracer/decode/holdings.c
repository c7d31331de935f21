#include "tracer/decode/holdings.h"

#include "shim/base/fork.h"
#include "shim/base/index.h"
#include "shim/base/lock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_ACCOUNTS = 8192,
    MAX_IDS = 2 * MAX_ACCOUNTS /* those beyond the limit have no stack */
};

struct account {
    struct holder holder;
    struct holding holding;
    uint64_t peak_number;       /* the peak of its device that `bytes_at_peak` is of */
    struct account *same_place; /* of another kind, device or origin */
    struct trace_site sites[];
};

/* VMM memory, or a mapping of it. */
struct block {
    uintptr_t key;
    size_t size;
    struct account *account; /* NULL for a mapping */
    struct block *mapped;    /* what a mapping shows, if this process made that */
    int references;          /* its key, and its mappings */
};

static struct spin_lock lock; /* rank 5: all of these */
static struct index accounts; /* the first of each place */
static struct account *by_id[MAX_IDS];
static int account_count;
static struct index mappings, handles; /* of blocks */
static struct device_use uses[MAX_DEVICES + 1];
static uint64_t peak_numbers[MAX_DEVICES + 1];

/* Frees and releases do not nest. */
static SHIM_THREAD_LOCAL struct block *going;
static SHIM_THREAD_LOCAL struct {
    size_t size;
    int device;
} freed;

/* A new peak visits no account. One that has not changed since then still holds what it did. */
static void catch_up(struct account *account)
{
    uint64_t latest = peak_numbers[account->holder.device + 1];
    if (account->peak_number != latest)
        account->holding.bytes_at_peak = account->holding.live.bytes;
    account->peak_number = latest;
}

static void book(struct account *account, size_t size, bool comes)
{
    struct device_use *use = &uses[account->holder.device + 1];
    uint64_t change = comes ? size : -size;
    catch_up(account);
    account->holding.live.bytes += change;
    account->holding.live.blocks += comes ? 1 : UINT64_MAX;
    use->bytes += change;
    if (use->bytes > use->peak_bytes) {
        use->peak_bytes = use->bytes;
        peak_numbers[account->holder.device + 1]++;
    }
}

static void hear_of(unsigned id, size_t size, enum allocation_change change)
{
    spin_lock_take(&lock);
    struct account *account = by_id[id];
    book(account, size, !allocation_is_gone(change));
    if (change == ALLOCATION_GONE_WITH_CONTEXT) {
        account->holding.with_context.bytes += size;
        account->holding.with_context.blocks++;
    }
    spin_lock_release(&lock);
    freed.size = change == ALLOCATION_GONE ? size : 0;
    freed.device = account->holder.device;
}

void holdings_start(void)
{
    allocations_listen(LEDGER_HOLDINGS, hear_of);
}

size_t holdings_take_freed(int *device)
{
    size_t size = freed.size;
    *device = freed.device;
    freed.size = 0;
    return size;
}

static struct account *first_account_at(const void *place)
{
    return index_find(&accounts, (uintptr_t)place);
}

static struct account *find_account(const void *place, const struct new_block *block)
{
    struct account *account = first_account_at(place);
    while (account &&
           (account->holder.kind != block->kind || account->holder.device != block->device ||
            account->holder.origin != block->origin))
        account = account->same_place;
    return account;
}

static struct account *make_account(const struct stack *stack, const struct new_block *block)
{
    int count = stack ? stack->count : 0;
    struct account *account = calloc(1, sizeof *account + (size_t)count * sizeof *account->sites);
    if (!account)
        return NULL;
    for (int i = 0; i < count; i++)
        account->sites[i] = trace_site_find(stack->frames[i]);
    account->holder = (struct holder){.kind = block->kind,
                                      .device = block->device,
                                      .origin = block->origin,
                                      .stack = stack,
                                      .sites = account->sites};
    account->holding.holder = &account->holder;
    return account;
}

static bool open_account(const void *place, struct account *account)
{
    if (account_count + 1 == MAX_IDS)
        return false;
    struct account *first = first_account_at(place);
    if (first) {
        account->same_place = first->same_place;
        first->same_place = account;
    } else if (!index_insert(&accounts, (uintptr_t)place, account)) {
        return false;
    }
    account->holder.id = ++account_count;
    by_id[account_count] = account;
    return true;
}

/* Lets go of the lock while it names a new stack's frames. NULL when out of memory. */
static struct account *obtain_account(const struct new_block *block)
{
    const struct stack *stack = block->stack;
    const void *place = stack ? (const void *)stack->place : NULL;
    struct account *account = find_account(place, block);
    if (!account && account_count >= MAX_ACCOUNTS) {
        place = stack = NULL;
        account = find_account(place, block);
    }
    if (account)
        return account;
    spin_lock_release(&lock);
    struct account *fresh = make_account(stack, block);
    spin_lock_take(&lock);
    account = find_account(place, block);
    if (!account && fresh && open_account(place, fresh))
        return fresh;
    free(fresh);
    return account;
}

static struct index *table_of(const struct block *block)
{
    return block->account ? &handles : &mappings;
}

static void drop(struct block *block)
{
    while (block && --block->references == 0) {
        struct block *mapped = block->mapped;
        if (block->account)
            book(block->account, block->size, false);
        free(block);
        block = mapped;
    }
}

static void put_in(struct block *block)
{
    struct index *table = table_of(block);
    drop(index_remove(table, block->key)); /* its free went unseen */
    if (block->references++ == 0 && block->account)
        book(block->account, block->size, true);
    if (!index_insert(table, block->key, block))
        drop(block);
}

static struct account *count_allocation(const struct new_block *block)
{
    struct account *account = obtain_account(block);
    if (account)
        account->holding.allocations++;
    return account;
}

static void add_to_registry(const struct new_block *block)
{
    spin_lock_take(&lock);
    const struct account *account = count_allocation(block);
    spin_lock_release(&lock);
    if (account)
        allocations_set_account(block->key, LEDGER_HOLDINGS, (unsigned)account->holder.id);
}

static void add_handle(const struct new_block *block)
{
    struct block *kept = malloc(sizeof *kept);
    spin_lock_take(&lock);
    struct account *account = count_allocation(block);
    if (account && kept) {
        *kept = (struct block){block->key, block->size, .account = account};
        put_in(kept);
    } else {
        free(kept);
    }
    spin_lock_release(&lock);
}

void holdings_add(const struct new_block *block)
{
    if (block->kind == MEMORY_VMM)
        add_handle(block);
    else
        add_to_registry(block);
}

void holdings_begin_release(uintptr_t handle)
{
    spin_lock_take(&lock);
    struct block *block = index_remove(&handles, handle);
    going = block && --block->references == 0 ? block : NULL;
    if (going)
        book(block->account, block->size, false);
    spin_lock_release(&lock);
}

void holdings_end_release(bool succeeded)
{
    struct block *block = going;
    going = NULL;
    if (succeeded) {
        free(block);
    } else if (block) {
        spin_lock_take(&lock);
        put_in(block);
        spin_lock_release(&lock);
    }
}

void holdings_map(uintptr_t address, size_t size, uintptr_t handle)
{
    struct block *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return;
    *mapping = (struct block){.key = address, .size = size};
    spin_lock_take(&lock);
    mapping->mapped = index_find(&handles, handle);
    if (mapping->mapped)
        mapping->mapped->references++;
    put_in(mapping);
    spin_lock_release(&lock);
}

void holdings_unmap(uintptr_t address, size_t size)
{
    spin_lock_take(&lock);
    struct block *mapping;
    for (uintptr_t next = address;
         next - address < size && (mapping = index_remove(&mappings, next));) {
        next += mapping->size;
        drop(mapping);
    }
    spin_lock_release(&lock);
}

uint64_t holdings_bytes_on(int device)
{
    spin_lock_take(&lock);
    uint64_t bytes = uses[device + 1].bytes;
    spin_lock_release(&lock);
    return bytes;
}

struct holdings *holdings_copy(void)
{
    spin_lock_take(&lock);
    size_t size = sizeof(struct holdings) + (size_t)account_count * sizeof(struct holding);
    struct holdings *copy = account_count > 0 ? mmap(NULL, size, PROT_READ | PROT_WRITE,
                                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                              : MAP_FAILED;
    if (copy != MAP_FAILED) {
        copy->mapped_bytes = size;
        memcpy(copy->uses, uses, sizeof uses);
        for (int id = account_count; id > 0; id--) {
            struct account *account = by_id[id];
            const struct holding *holding = &account->holding;
            catch_up(account);
            if (holding->live.blocks || holding->with_context.blocks || holding->bytes_at_peak)
                copy->items[copy->count++] = *holding;
        }
    }
    spin_lock_release(&lock);
    return copy == MAP_FAILED ? NULL : copy;
}

void holdings_release(struct holdings *holdings)
{
    if (holdings)
        munmap(holdings, holdings->mapped_bytes);
}

AFTER_FORK(reset_holdings)
{
    spin_lock_reset(&lock);
    accounts = mappings = handles = (struct index){0};
    account_count = 0;
    going = NULL;
    memset(uses, 0, sizeof uses);
}
