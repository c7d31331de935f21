/* Preloaded, this fails number $FAILING_HEAP_CALL among the heap allocations and mappings that
 * libxtfix.so makes. At exit it reports how many there were, how many blocks the shim has lost
 * track of, and how many mappings it still holds. */
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

enum {
    MAX_BLOCKS = 256
};

#define FROM_SHIM() is_shim_code(__builtin_return_address(0))

static uintptr_t shim_code, shim_code_size;
static long failing_call;
static atomic_long calls;
static atomic_long mappings;
static void *_Atomic blocks[MAX_BLOCKS];

static bool is_shim(const struct dl_phdr_info *module)
{
    return strstr(module->dlpi_name, "libxtfix.so") != NULL;
}

static int find_shim_code(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; is_shim(module) && i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            shim_code = module->dlpi_addr + segment->p_vaddr;
            shim_code_size = segment->p_memsz;
        }
    }
    return 0;
}

static bool replace_block(void *old, void *new)
{
    for (size_t i = 0; i < MAX_BLOCKS; i++) {
        void *expected = old;
        if (blocks[i] == old && atomic_compare_exchange_strong(&blocks[i], &expected, new))
            return true;
    }
    return false;
}

/* Strikes off the blocks that can be reached from this memory. */
static void follow_pointers(uintptr_t start, size_t size)
{
    const uintptr_t *end = (const uintptr_t *)(start + size) - 1;
    for (const uintptr_t *word = (const uintptr_t *)(start & ~(sizeof *word - 1)); word <= end;
         word++) {
        for (size_t i = 0; *word && i < MAX_BLOCKS; i++) {
            void *block = blocks[i];
            if (block && *word - (uintptr_t)block < malloc_usable_size(block)) {
                blocks[i] = NULL;
                follow_pointers((uintptr_t)block, malloc_usable_size(block));
            }
        }
    }
}

static int follow_shim_data(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; is_shim(module) && i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            follow_pointers(module->dlpi_addr + segment->p_vaddr, segment->p_memsz);
        if (segment->p_type == PT_TLS && module->dlpi_tls_data)
            follow_pointers((uintptr_t)module->dlpi_tls_data, segment->p_memsz);
    }
    return 0;
}

__attribute__((constructor)) static void start(void)
{
    const char *text = getenv("FAILING_HEAP_CALL");
    failing_call = text ? strtol(text, NULL, 10) : 0;
    dl_iterate_phdr(find_shim_code, NULL);
}

__attribute__((destructor)) static void report(void)
{
    int lost = 0;
    dl_iterate_phdr(follow_shim_data, NULL);
    for (size_t i = 0; i < MAX_BLOCKS; i++)
        lost += blocks[i] != NULL;
    printf("outcome heap_calls: %ld\noutcome lost_heap_blocks: %d\n", calls, lost);
    printf("outcome held_mappings: %ld\n", mappings);
}

static bool is_shim_code(const void *address)
{
    return (uintptr_t)address - shim_code < shim_code_size;
}

static bool must_fail(bool from_shim)
{
    if (!from_shim || ++calls != failing_call)
        return false;
    errno = ENOMEM;
    return true;
}

static void *remember(bool from_shim, void *block)
{
    if (from_shim && !replace_block(NULL, block))
        abort();
    return block;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc uses reserved names
void *malloc(size_t size)
{
    return must_fail(FROM_SHIM()) ? NULL : remember(FROM_SHIM(), __libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return must_fail(FROM_SHIM()) ? NULL : remember(FROM_SHIM(), __libc_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return must_fail(FROM_SHIM()) ? NULL : remember(FROM_SHIM(), __libc_memalign(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (must_fail(FROM_SHIM()))
        return ENOMEM;
    *block = remember(FROM_SHIM(), __libc_memalign(alignment, size));
    return *block ? 0 : ENOMEM;
}

void *realloc(void *block, size_t size)
{
    if (must_fail(FROM_SHIM()))
        return NULL;
    if (block)
        replace_block(block, NULL);
    return remember(FROM_SHIM(), __libc_realloc(block, size));
}

/* Any caller counts, because a free in tail position seems to come from its caller's caller. */
void free(void *block)
{
    if (block)
        replace_block(block, NULL);
    __libc_free(block);
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    if (must_fail(FROM_SHIM()))
        return MAP_FAILED;
    void *mapped = (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
    mappings += FROM_SHIM() && mapped != MAP_FAILED;
    return mapped;
}

int munmap(void *address, size_t size)
{
    mappings -= FROM_SHIM();
    return (int)syscall(SYS_munmap, address, size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
