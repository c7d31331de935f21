#include "shim/call/kernel.h"

#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/map.h"
#include "shim/base/names.h"
#include "shim/cuda/driver.h"

#include <stdatomic.h>

enum {
    GUESS_COUNT = 4093,
    SHORTCUT_COUNT = 2039,
    MAX_PARAMETERS = 512,
    LOWEST_ADDRESS = 1 << 16,
    ADDRESS_BITS = 56,
    /* An array this short lists a kernel's operands. A longer one may be a table with unused rows.
     */
    FULL_ARRAY_POINTERS = 4,
};

struct parameter {
    uint16_t offset, size;
    uint16_t type; /* enum parameter_type */
};

/* Finding the last parameter takes a failed query, so each kernel is asked about only once. */
struct signature {
    const char *name; /* outlasts the kernel; may be NULL */
    size_t count;
    struct parameter
        parameters[MAX_PARAMETERS]; /* a stored signature ends after `count` of these */
};

static struct lock lock; /* rank 5: the signatures */
/* Each is kept once and for good, so that it can be read without the lock. They are by the address
 * of the name; one whose key is taken has the next free key. */
static struct map signatures;
static struct map by_handle; /* of pointers to them */

/* The latest answers of `by_handle`, which are read without the lock too. */
static struct shortcut {
    _Atomic uint64_t version; /* odd during a change */
    _Atomic(CUfunction) handle;
    _Atomic(const struct signature *) signature;
} shortcuts[SHORTCUT_COUNT];

/* A launch takes a CUfunction or a CUkernel, and each has its own queries. The wrong one fails and
 * clutters the driver's log, so the last answer for a handle is tried first. */
static atomic_bool was_function[GUESS_COUNT];

static atomic_bool *guess_for(void *handle)
{
    return &was_function[(uintptr_t)handle % GUESS_COUNT];
}

static const char *ask_name(void *handle, bool as_function)
{
    const char *name = NULL;
    CUresult status =
        as_function ? DRIVER(cuFuncGetName, &name, handle) : DRIVER(cuKernelGetName, &name, handle);
    return status == CUDA_SUCCESS ? name : NULL;
}

/* After any other failure the driver may not have looked at the handle, which may be wild. */
static bool handle_was_accepted(const struct hook_call *call)
{
    return call->status == CUDA_SUCCESS || call->status == CUDA_ERROR_INVALID_VALUE ||
           call->status == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ||
           call->status == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
}

static const char *name_of(void *handle)
{
    bool as_function = *guess_for(handle);
    const char *name = ask_name(handle, as_function);
    if (name)
        return name;
    *guess_for(handle) = !as_function;
    return ask_name(handle, !as_function);
}

const char *kernel_name(const struct hook_call *call)
{
    void *handle = hook_pointer(call, ARG_FUNCTION);
    return handle && handle_was_accepted(call) ? name_of(handle) : NULL;
}

void kernel_shape(const struct hook_call *call, unsigned grid[3], unsigned block[3])
{
    /* A configuration is the first argument. Without one, the shape follows the function. */
    enum arg_kind first = hook_arg_at(call, 0)->kind;
    const CUlaunchConfig *config = first == ARG_LAUNCH_CONFIG ? *(void **)call->args[0] : NULL;
    if (config) {
        memcpy(grid, (unsigned[]){config->gridDimX, config->gridDimY, config->gridDimZ},
               3 * sizeof *grid);
        memcpy(block, (unsigned[]){config->blockDimX, config->blockDimY, config->blockDimZ},
               3 * sizeof *block);
        return;
    }
    for (int i = 0; i < 3; i++) {
        grid[i] = first == ARG_FUNCTION ? *(unsigned *)call->args[1 + i] : 0;
        block[i] = first == ARG_FUNCTION ? *(unsigned *)call->args[4 + i] : 0;
    }
}

static bool visit_bytes(const void *user, const char *bytes, size_t size, struct kernel_word word,
                        word_visitor visit)
{
    for (size_t at = 0; bytes && at + sizeof(void *) <= size; at += sizeof(void *)) {
        uintptr_t value;
        memcpy(&value, bytes + at, sizeof value);
        if (value - LOWEST_ADDRESS >= ((uintptr_t)1 << ADDRESS_BITS) - LOWEST_ADDRESS)
            continue;
        word.value = (const void *)value;
        if (!visit(user, &word))
            return false;
    }
    return true;
}

static void visit_buffer(const void *user, void **extra, const struct signature *signature,
                         word_visitor visit)
{
    const char *buffer = NULL;
    size_t size = 0;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = *(const size_t *)extra[1];
    }
    if (signature->count == 0)
        visit_bytes(user, buffer, size, (struct kernel_word){NULL, -1, PARAMETER_VALUE}, visit);
    for (size_t i = 0; buffer && i < signature->count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        size_t left = size > parameter->offset ? size - parameter->offset : 0;
        size_t length = left < parameter->size ? left : parameter->size;
        struct kernel_word word = {.parameter = (int)i, .type = parameter->type};
        if (length > 0 && !visit_bytes(user, buffer + parameter->offset, length, word, visit))
            return;
    }
}

static size_t stored_size(const struct signature *signature)
{
    return offsetof(struct signature, parameters) + signature->count * sizeof(struct parameter);
}

static void decode_types(const char *name, struct signature *signature)
{
    uint8_t types[MAX_PARAMETERS];
    mangled_parameter_types(name, types, signature->count);
    for (size_t i = 0; i < signature->count; i++) {
        struct parameter *parameter = &signature->parameters[i];
        if (types[i] == PARAMETER_POINTER_ARRAY)
            parameter->type = parameter->size <= FULL_ARRAY_POINTERS * sizeof(void *)
                                  ? PARAMETER_POINTER
                                  : PARAMETER_VALUE;
        else
            parameter->type = parameter->size == sizeof(void *) ? types[i] : PARAMETER_VALUE;
    }
}

static void ask_signature(void *handle, bool accepted, struct signature *signature)
{
    const char *name = handle && accepted ? name_of(handle) : NULL;
    /* A guess can be another handle's, and this answer is kept. */
    bool as_function =
        name && (*guess_for(handle) ? ask_name(handle, true) != NULL : !ask_name(handle, false));
    signature->name = name ? name_keep(name) : NULL;
    for (signature->count = 0; name && signature->count < MAX_PARAMETERS; signature->count++) {
        size_t index = signature->count, offset = 0, size = 0;
        if (as_function ? DRIVER(cuFuncGetParamInfo, handle, index, &offset, &size)
                        : DRIVER(cuKernelGetParamInfo, handle, index, &offset, &size))
            break;
        signature->parameters[index] =
            (struct parameter){(uint16_t)offset, (uint16_t)size, PARAMETER_UNKNOWN};
    }
    if (name)
        decode_types(name, signature);
}

static struct shortcut *shortcut_for(CUfunction handle)
{
    return &shortcuts[(uintptr_t)handle % SHORTCUT_COUNT];
}

static const struct signature *take_shortcut(CUfunction handle)
{
    struct shortcut *shortcut = shortcut_for(handle);
    uint64_t version = shortcut->version;
    const struct signature *signature = shortcut->handle == handle ? shortcut->signature : NULL;
    return version % 2 == 0 && shortcut->version == version ? signature : NULL;
}

/* The lock is held. */
static void set_shortcut(struct shortcut *shortcut, CUfunction handle,
                         const struct signature *signature)
{
    shortcut->version++;
    shortcut->handle = handle;
    shortcut->signature = signature;
    shortcut->version++;
}

static const struct signature *recall_signature(CUfunction handle)
{
    lock_take(&lock);
    const struct signature **stored = map_find(&by_handle, (uintptr_t)handle);
    const struct signature *signature = stored ? *stored : NULL;
    if (signature)
        set_shortcut(shortcut_for(handle), handle, signature);
    lock_release(&lock);
    return signature;
}

static bool is_same(const struct signature *left, const struct signature *right)
{
    return left->name == right->name && left->count == right->count &&
           !memcmp(left->parameters, right->parameters, left->count * sizeof *left->parameters);
}

static void store_signature(CUfunction handle, const struct signature *signature)
{
    uintptr_t key = (uintptr_t)signature->name;
    struct signature *kept;
    lock_take(&lock);
    while ((kept = map_find(&signatures, key)) && !is_same(kept, signature))
        key++;
    if (!kept && (kept = map_put(&signatures, key, stored_size(signature))))
        memcpy(kept, signature, stored_size(signature));
    const struct signature **stored =
        kept ? map_put(&by_handle, (uintptr_t)handle, sizeof(void *)) : NULL;
    if (stored)
        *stored = kept;
    lock_release(&lock);
}

/* `room` is used for a kernel that is new. */
static const struct signature *find_signature(CUfunction handle, bool accepted,
                                              struct signature *room)
{
    const struct signature *known = take_shortcut(handle);
    if (known || (known = recall_signature(handle)))
        return known;
    ask_signature(handle, accepted, room);
    store_signature(handle, room);
    return room;
}

static void visit_arguments(const struct signature *signature, void **parameters, void **extra,
                            word_visitor visit, const void *user)
{
    if (!parameters) {
        visit_buffer(user, extra, signature, visit);
        return;
    }
    for (size_t i = 0; i < signature->count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        struct kernel_word word = {.parameter = (int)i, .type = parameter->type};
        if (!visit_bytes(user, parameters[i], parameter->size, word, visit))
            return;
    }
}

void kernel_visit_words(const struct hook_call *call, word_visitor visit, const void *user)
{
    CUfunction handle = hook_pointer(call, ARG_FUNCTION);
    void **parameters = hook_pointer(call, ARG_KERNEL_PARAMS);
    struct signature room;
    if (handle)
        visit_arguments(find_signature(handle, handle_was_accepted(call), &room), parameters,
                        parameters ? NULL : hook_pointer(call, ARG_KERNEL_EXTRA), visit, user);
}

static const char *lasting_name(CUfunction handle, bool accepted)
{
    struct signature room;
    const char *name = find_signature(handle, accepted, &room)->name;
    return name ? name : "";
}

const char *kernel_lasting_name(const struct hook_call *call)
{
    return lasting_name(hook_pointer(call, ARG_FUNCTION), handle_was_accepted(call));
}

static CUfunction handle_in(const CUDA_KERNEL_NODE_PARAMS_v3 *node)
{
    return node->func ? node->func : (CUfunction)node->kern;
}

bool kernel_visit_node_words(const CUDA_KERNEL_NODE_PARAMS_v3 *node, word_visitor visit,
                             const void *user)
{
    struct signature room;
    const struct signature *signature = find_signature(handle_in(node), true, &room);
    visit_arguments(signature, node->kernelParams, node->extra, visit, user);
    return signature->name && DRIVER_HAS(cuFuncGetParamInfo) &&
           (signature->count == 0 || node->kernelParams || node->extra);
}

const char *kernel_lasting_name_of_node(const CUDA_KERNEL_NODE_PARAMS_v3 *node)
{
    return lasting_name(handle_in(node), true);
}

void kernel_forget_all(void)
{
    lock_take(&lock);
    for (size_t i = 0; by_handle.entries && i < SHORTCUT_COUNT; i++) {
        if (shortcuts[i].signature)
            set_shortcut(&shortcuts[i], NULL, NULL);
    }
    map_clear(&by_handle);
    lock_release(&lock);
}

AFTER_FORK(reset_kernel)
{
    lock_reset(&lock);
    if (by_handle.entries)
        memset(shortcuts, 0, sizeof shortcuts);
    signatures.entries = by_handle.entries = NULL;
}
