/* Reads CPython's frames without the GIL. That is safe for the calling thread's own: no other
 * thread changes them, and each holds a reference to its code, whose parts are constant. */
#include "tracer/stack/python.h"

#include "shim/loader/module.h"
#include "tracer/stack/python_code.h"
#include "tracer/stack/script_frames.h"
#include "tracer/stack/script_runtime.h"
#include "tracer/stack/site.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MAX_WALKED_FRAMES = 4096,
    FINAL_RELEASE = 0xf0
};

struct interpreter {
    const struct python_layout *layout; /* NULL if it cannot be read */
    const void *(*this_thread_state)(void);
    int (*line_at)(const void *code, int offset);
    const _Atomic(const void *) *finalizing; /* the state of the thread that ends Python */
};

static struct script_runtime_search search = {.function = "PyGILState_GetThisThreadState",
                                              .library = "libpython3"};
static _Atomic(const struct interpreter *) noticed;

static unsigned long version_of(const struct script_runtime *runtime)
{
    const unsigned long *version = script_runtime_variable(runtime, "Py_Version");
    if (version)
        return *version;
    const char *(*describe)(void) = elf_view_find(&runtime->module, "Py_GetVersion", NULL);
    const char *text = describe ? describe() : "";
    if (strncmp(text, "3.", 2) != 0)
        return 0;
    return 3UL << 24 | strtoul(text + 2, NULL, 10) << 16 | FINAL_RELEASE;
}

static struct interpreter read_interpreter(const struct script_runtime *runtime)
{
    struct interpreter python = {
        .this_thread_state = elf_view_find(&runtime->module, search.function, NULL),
        .line_at = elf_view_find(&runtime->module, "PyCode_Addr2Line", NULL)};
    const char *state = script_runtime_variable(runtime, "_PyRuntime");
    const void *code_type = script_runtime_variable(runtime, "PyCode_Type");
    if (python.line_at && state && code_type)
        python.layout = python_layout_of(version_of(runtime), code_type);
    if (!python.layout)
        return python;
    uint64_t offset = python.layout->finalizing;
    if (offset == 0)
        offset = PYTHON_FIELD(uint64_t, state, PYTHON_DEBUG_FINALIZING);
    python.finalizing = (const void *)(state + offset);
    module_mark_used((const void *)python.line_at);
    return python;
}

void python_notice(const void *const *native, int count)
{
    struct script_runtime runtime;
    if (noticed || !script_runtime_find(&search, native, count, &runtime))
        return;
    struct interpreter *python = malloc(sizeof *python);
    if (!python)
        return;
    *python = read_interpreter(&runtime);
    const struct interpreter *none = NULL;
    if (!atomic_compare_exchange_strong(&noticed, &none, python))
        free(python);
}

bool python_is_noticed(void)
{
    const struct interpreter *python = noticed;
    return python && python->layout;
}

int python_first_frame(const void *const *native, int count)
{
    if (!python_is_noticed())
        return count;
    const char *module = trace_site_find((const char *)noticed->line_at + 1).module;
    int index = 0;
    while (index < count && trace_site_find(native[index]).module != module)
        index++;
    return index;
}

/* The thread that ends Python says so, and then frees the states of the daemon threads. It leaves
 * their frames. So what was read from a state before this returned true is sound. */
static bool is_alive(const struct interpreter *python, const void *state)
{
    /* Keeps earlier reads before this one. ThreadSanitizer does not build with a C11 fence. */
#if defined(__x86_64__)
    __asm__ volatile("" ::: "memory");
#else
    __asm__ volatile("dmb ishld" ::: "memory");
#endif
    const void *finalizing = atomic_load_explicit(python->finalizing, memory_order_acquire);
    return !finalizing || finalizing == state;
}

static const void *top_frame(const struct interpreter *python, const void *state)
{
    if (!state || !is_alive(python, state))
        return NULL;
    const void *top = PYTHON_FIELD(const void *, state, python->layout->top_frame);
    if (!top || !is_alive(python, state))
        return NULL;
    if (python->layout->has_cframe)
        top = PYTHON_FIELD(const void *, top, python->layout->cframe_frame);
    return top;
}

/* In bytes. Negative for a frame that has not begun to run, which tracebacks leave out too. */
static long instruction_offset(const struct python_layout *layout, const void *frame,
                               const char *code)
{
    if (layout->lasti_unit)
        return (long)PYTHON_FIELD(int, frame, layout->instruction) * layout->lasti_unit;
    long offset =
        PYTHON_FIELD(intptr_t, frame, layout->instruction) - (intptr_t)code - layout->code_size;
    long index = offset / PYTHON_CODE_UNIT;
    bool is_running = index >= PYTHON_FIELD(int, code, layout->first_traceable) &&
                      index < PYTHON_FIELD(long, code, PYTHON_OBJECT_LENGTH);
    return is_running ? offset : -1;
}

__attribute__((noinline)) static const struct script_frame *
find_slowly(const struct interpreter *python, const void *code, long offset, uint64_t key)
{
    uint64_t exact_key = python_code_exact_key(python->layout, code, key);
    const struct script_frame *place = key_cache_find(exact_key);
    if (place)
        return place;
    int caller_errno = errno;
    int line = python->line_at(code, (int)offset);
    if (line <= 0) /* an instruction that the compiler added */
        line = PYTHON_FIELD(int, code, python->layout->first_line);
    place = python_code_frame(python->layout, code, line);
    if (place)
        key_cache_put(place->installed ? key : exact_key, place);
    errno = caller_errno;
    return place;
}

/* A running frame's code and instruction. */
struct position {
    const char *code;
    long offset;
    uint64_t key;
};

static inline bool find_position(const struct python_layout *layout, const void *frame,
                                 struct position *at)
{
    if (layout->owner && PYTHON_FIELD(uint8_t, frame, layout->owner) >= PYTHON_FIRST_C_OWNER)
        return false;
    at->code = (const char *)(PYTHON_FIELD(uintptr_t, frame, layout->code) &
                              ~(uintptr_t)PYTHON_REFERENCE_TAGS);
    at->offset = at->code ? instruction_offset(layout, frame, at->code) : -1;
    if (at->offset < 0)
        return false;
    at->key = python_code_key(layout, at->code, at->offset);
    return true;
}

static const struct script_frame *place_of(const struct interpreter *python,
                                           const struct position *at)
{
    const struct script_frame *place = key_cache_find(at->key);
    return place ? place : find_slowly(python, at->code, at->offset, at->key);
}

typedef void (*position_visitor)(void *user, const struct interpreter *python,
                                 const struct position *at);

__attribute__((always_inline)) static inline void visit_frames(position_visitor visit, void *user)
{
    const struct interpreter *python = atomic_load_explicit(&noticed, memory_order_acquire);
    if (!python || !python->layout)
        return;
    const void *state = python->this_thread_state();
    const void *frame = top_frame(python, state);
    for (int i = 0; frame && i < MAX_WALKED_FRAMES && is_alive(python, state); i++) {
        struct position at;
        if (find_position(python->layout, frame, &at))
            visit(user, python, &at);
        frame = PYTHON_FIELD(const void *, frame, python->layout->caller);
    }
}

static void add_to_list(void *list, const struct interpreter *python, const struct position *at)
{
    script_list_add(list, place_of(python, at));
}

int script_capture_python(const struct script_frame **frames, int limit)
{
    struct script_list list = {frames, 0, limit};
    visit_frames(add_to_list, &list);
    return list.count;
}

static void add_to_key(void *user, const struct interpreter *python, const struct position *at)
{
    uint64_t *key = user;
    /* With no version, a code's key does not tell that it was edited. */
    bool is_exact = python_code_version(python->layout, at->code) != 0;
    *key = key_mix(*key, is_exact ? at->key : (uintptr_t)place_of(python, at));
}

uint64_t python_key(void)
{
    uint64_t key = 0;
    visit_frames(add_to_key, &key);
    return key;
}
