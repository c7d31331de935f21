#include "tracer/decode/holdings.h"

#include "shim/base/fork.h"
#include "shim/base/index.h"
#include "shim/base/lock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_ACCOUNTS = 8192
};

struct account {
    struct holder holder;
    struct holding holding;
    uint64_t peak_number;       /* the peak of its device that `bytes_at_peak` is of */
    struct account *same_place; /* of another kind, device or origin */
    struct account *older;
    struct trace_site sites[];
};

struct block {
    uintptr_t key;
    size_t size;
    CUcontext context;
    struct account *account; /* NULL for a mapping */
    struct block *mapped;    /* what a mapping shows, if this process made that */
    int references;          /* its key, and its mappings */
};

static struct spin_lock lock; /* rank 5: all of these */
static struct index accounts; /* the first of each place */
static struct account *newest;
static int account_count;
static struct index addresses, handles; /* of blocks */
static struct device_use uses[MAX_DEVICES + 1];
static uint64_t peak_numbers[MAX_DEVICES + 1];

/* Frees do not nest. */
static SHIM_THREAD_LOCAL struct block *going;

/* A new peak visits no account. One that has not changed since then still holds what it did. */
static void catch_up(struct account *account)
{
    uint64_t latest = peak_numbers[account->holder.device + 1];
    if (account->peak_number != latest)
        account->holding.bytes_at_peak = account->holding.live.bytes;
    account->peak_number = latest;
}

static void book(const struct block *block, bool comes)
{
    struct account *account = block->account;
    struct device_use *use = &uses[account->holder.device + 1];
    uint64_t change = comes ? block->size : -block->size;
    catch_up(account);
    account->holding.live.bytes += change;
    account->holding.live.blocks += comes ? 1 : UINT64_MAX;
    use->bytes += change;
    if (use->bytes > use->peak_bytes) {
        use->peak_bytes = use->bytes;
        peak_numbers[account->holder.device + 1]++;
    }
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
    struct account *first = first_account_at(place);
    if (first) {
        account->same_place = first->same_place;
        first->same_place = account;
    } else if (!index_insert(&accounts, (uintptr_t)place, account)) {
        return false;
    }
    account->holder.id = ++account_count;
    account->older = newest;
    newest = account;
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
    return block->account && block->account->holder.kind == MEMORY_VMM ? &handles : &addresses;
}

static void drop(struct block *block)
{
    while (block && --block->references == 0) {
        struct block *mapped = block->mapped;
        if (block->account)
            book(block, false);
        free(block);
        block = mapped;
    }
}

static void put_in(struct block *block)
{
    struct index *table = table_of(block);
    drop(index_remove(table, block->key)); /* its free went unseen */
    if (block->references++ == 0 && block->account)
        book(block, true);
    if (!index_insert(table, block->key, block))
        drop(block);
}

void holdings_add(const struct new_block *block)
{
    struct block *kept = malloc(sizeof *kept);
    spin_lock_take(&lock);
    struct account *account = kept ? obtain_account(block) : NULL;
    if (account) {
        *kept = (struct block){block->key, block->size, block->context, .account = account};
        account->holding.allocations++;
        put_in(kept);
    } else {
        free(kept);
    }
    spin_lock_release(&lock);
}

void holdings_begin_free(uintptr_t key, bool is_handle)
{
    spin_lock_take(&lock);
    struct block *block = index_remove(is_handle ? &handles : &addresses, key);
    going = NULL;
    if (block && block->account && block->references == 1) {
        book(block, false);
        block->references = 0;
        going = block;
    } else if (block && block->account) {
        block->references--;
    } else if (block) {
        block->references = 0; /* a mapping, which no free takes */
        put_in(block);
    }
    spin_lock_release(&lock);
}

size_t holdings_end_free(bool succeeded, int *device)
{
    struct block *block = going;
    going = NULL;
    if (!block)
        return 0;
    if (!succeeded) {
        spin_lock_take(&lock);
        put_in(block);
        spin_lock_release(&lock);
        return 0;
    }
    size_t size = block->size;
    *device = block->account->holder.device;
    free(block);
    return size;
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
         next - address < size && (mapping = index_remove(&addresses, next));) {
        next += mapping->size;
        drop(mapping);
    }
    spin_lock_release(&lock);
}

void holdings_end_context(CUcontext context)
{
    struct block *block;
    spin_lock_take(&lock);
    for (uintptr_t from = 0; (block = index_at_least(&addresses, &from)); from++) {
        if (block->context != context)
            continue;
        block->account->holding.with_context.bytes += block->size;
        block->account->holding.with_context.blocks++;
        drop(index_remove(&addresses, block->key));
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
    struct holdings *copy =
        newest ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
               : MAP_FAILED;
    if (copy != MAP_FAILED) {
        copy->mapped_bytes = size;
        memcpy(copy->uses, uses, sizeof uses);
        for (struct account *account = newest; account; account = account->older) {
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
    accounts = addresses = handles = (struct index){0};
    newest = NULL;
    account_count = 0;
    going = NULL;
    memset(uses, 0, sizeof uses);
}
