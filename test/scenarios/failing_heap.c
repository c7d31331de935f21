/* Preloaded, this fails the heap allocation number $FAILING_HEAP_CALL among those that libxtfix.so
 * makes, and reports at exit how many it made and how many of its blocks are live. */
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

#define FROM_SHIM() is_shim_code(__builtin_return_address(0))

static uintptr_t shim_code, shim_code_size;
static long failing_call;
static atomic_long calls;
static void *_Atomic blocks[1024];

static int find_shim_code(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; strstr(module->dlpi_name, "libxtfix.so") && i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            shim_code = module->dlpi_addr + segment->p_vaddr;
            shim_code_size = segment->p_memsz;
        }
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
    int live = 0;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        live += blocks[i] != NULL;
    printf("outcome heap_calls: %ld\noutcome held_heap_blocks: %d\n", calls, live);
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

static bool replace_block(void *old, void *new)
{
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        void *expected = old;
        if (blocks[i] == old && atomic_compare_exchange_strong(&blocks[i], &expected, new))
            return true;
    }
    return false;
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
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
