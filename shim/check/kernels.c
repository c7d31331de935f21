#include "shim/check/kernels.h"

#include "shim/check/map.h"
#include "shim/real/driver.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_PARAMETER_BYTES = 32768,
    ADDRESS_BITS = 56,
    LOWEST_ADDRESS = 1 << 16,
};

struct layout {
    char *name;
    size_t count;
    size_t *sizes;
};

static void release_layout(void *value)
{
    struct layout *layout = value;
    free(layout->name);
    free(layout->sizes);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map layouts = {.release = release_layout};

/* The driver launches a CUkernel in place of a CUfunction, but describes each only as itself. */
static CUresult ask_size(CUfunction kernel, bool is_function, size_t index, size_t *size)
{
    size_t offset;
    if (is_function)
        return DRIVER(cuFuncGetParamInfo, kernel, index, &offset, size);
    return DRIVER(cuKernelGetParamInfo, (CUkernel)kernel, index, &offset, size);
}

static struct layout ask_layout(CUfunction kernel)
{
    struct layout layout = {0};
    const char *name = NULL;
    bool is_function = DRIVER(cuFuncGetName, &name, kernel) == CUDA_SUCCESS;
    if (!is_function && DRIVER(cuKernelGetName, &name, (CUkernel)kernel) != CUDA_SUCCESS)
        return layout;
    layout.name = name ? strdup(name) : NULL;
    size_t size;
    while (layout.count < MAX_PARAMETER_BYTES &&
           ask_size(kernel, is_function, layout.count, &size) == CUDA_SUCCESS) {
        size_t *sizes = realloc(layout.sizes, (layout.count + 1) * sizeof size);
        if (!sizes)
            break;
        layout.sizes = sizes;
        layout.sizes[layout.count++] = size;
    }
    return layout;
}

/* Returns with the lock held. */
static const struct layout *lock_layout(CUfunction kernel)
{
    pthread_mutex_lock(&lock);
    struct layout *layout = map_find(&layouts, (uintptr_t)kernel);
    if (layout)
        return layout;
    pthread_mutex_unlock(&lock);
    struct layout asked = ask_layout(kernel);
    pthread_mutex_lock(&lock);
    layout = map_put(&layouts, (uintptr_t)kernel, sizeof asked);
    if (layout)
        *layout = asked;
    else
        release_layout(&asked);
    return layout;
}

/* The driver does not know the parameters' types, so every aligned word may be a pointer. */
static void add_words(struct batch *batch, const char *bytes, size_t size)
{
    for (size_t offset = 0; offset + sizeof(uint64_t) <= size; offset += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, bytes + offset, sizeof word);
        if (word >= LOWEST_ADDRESS && word >> ADDRESS_BITS == 0)
            batch_add(batch, region_of_range(word, 1), USE_POINT);
    }
}

static void add_packed(struct batch *batch, void *const *extra)
{
    const char *buffer = NULL;
    const size_t *size = NULL;
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            return;
    }
    if (buffer && size && *size <= MAX_PARAMETER_BYTES)
        add_words(batch, buffer, *size);
}

void kernels_add_launch(struct batch *batch, const struct hook_call *call)
{
    void *const *parameters = hook_pointer(call, ARG_KERNEL_PARAMS);
    void *const *extra = hook_pointer(call, ARG_KERNEL_EXTRA);
    batch->work.kernel = hook_pointer(call, ARG_FUNCTION);
    batch->kernels = 1;
    const struct layout *layout = lock_layout(batch->work.kernel);
    for (size_t i = 0; parameters && layout && i < layout->count; i++) {
        if (parameters[i])
            add_words(batch, parameters[i], layout->sizes[i]);
    }
    pthread_mutex_unlock(&lock);
    if (extra)
        add_packed(batch, extra);
}

void kernels_describe(struct trace_text *text, CUfunction kernel)
{
    pthread_mutex_lock(&lock);
    const struct layout *layout = map_find(&layouts, (uintptr_t)kernel);
    if (layout && layout->name)
        trace_text_printf(text, "kernel %.200s", layout->name);
    else
        trace_text_add(text, "a kernel");
    pthread_mutex_unlock(&lock);
}

void kernels_forget(void)
{
    pthread_mutex_lock(&lock);
    map_clear(&layouts);
    pthread_mutex_unlock(&lock);
}

void kernels_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    layouts.entries = NULL;
}
