/* Names Julia's code with jl_getFunctionInfo, which Julia itself calls from signal handlers and
 * foreign threads. It reaches no safepoint and allocates no Julia object. */
#include "tracer/stack/julia.h"

#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/map.h"
#include "shim/loader/module.h"
#include "tracer/stack/key_cache.h"
#include "tracer/stack/script_frames.h"
#include "tracer/stack/script_runtime.h"
#include "tracer/stack/site.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    OLDEST_MINOR = 10,
    NEWEST_MINOR = 12,
    MAX_INLINED = 16,
    MAX_ADDRESSES = 1 << 16,
    PACKAGE_SLUG_LENGTH = 5,
};

#define TOP_LEVEL "top-level scope"

/* jl_frame_t. The strings and the array come from malloc. */
struct julia_frame {
    char *function;
    char *file;
    int line;
    void *method;
    int from_c;
    int inlined;
};

struct julia {
    /* NULL for a version that is not known. */
    int (*describe)(struct julia_frame **frames, uintptr_t address, int skip_c, int no_inlined);
    const _Atomic(const char *) *statement_file;
    const atomic_int *statement_line;
    char base_folder[PATH_MAX];
};

/* What one return address stands for. */
struct inlined_frames {
    int count;
    const struct script_frame *frames[MAX_INLINED];
};

static struct script_runtime_search search = {.function = "ijl_toplevel_eval_in",
                                              .library = "libjulia"};
static _Atomic(const struct julia *) noticed;
static _Atomic(const void *) evaluation_site; /* the return address in that function */

static struct lock lock;     /* rank 5: the addresses */
static struct map addresses; /* of struct inlined_frames; Julia never frees or unloads code */
static int address_count;

static int ask(const struct script_runtime *runtime, const char *name)
{
    int (*function)(void) = elf_view_find(&runtime->module, name, NULL);
    return function ? function() : 0;
}

static void read_julia(const struct script_runtime *runtime, struct julia *julia)
{
    int minor = ask(runtime, "ijl_ver_minor");
    struct elf_view codegen;
    if (ask(runtime, "ijl_ver_major") != 1 || minor < OLDEST_MINOR || minor > NEWEST_MINOR ||
        !module_view_named("libjulia-codegen", &codegen))
        return;
    julia->describe = elf_view_find(&codegen, "jl_getFunctionInfo_impl", NULL);
    julia->statement_file = script_runtime_variable(runtime, "jl_filename");
    julia->statement_line = script_runtime_variable(runtime, "jl_lineno");
    const char *evaluate = elf_view_find(&runtime->module, search.function, NULL);
    module_mark_used(evaluate);
    module_mark_used(codegen.dynamic);
    struct trace_site site = trace_site_find(evaluate + 1);
    if (site.module)
        snprintf(julia->base_folder, sizeof julia->base_folder, "%.*s../../share/julia/base",
                 (int)(trace_site_file(&site) - site.module), site.module);
}

static void notice_runtime(const void *const *native, int count)
{
    struct script_runtime runtime;
    if (noticed || !script_runtime_find(&search, native, count, &runtime) ||
        !ask(&runtime, "ijl_is_initialized"))
        return;
    struct julia *julia = calloc(1, sizeof *julia);
    if (!julia)
        return;
    read_julia(&runtime, julia);
    const struct julia *none = NULL;
    if (!atomic_compare_exchange_strong(&noticed, &none, julia))
        free(julia);
}

void julia_notice(const void *const *native, int count)
{
    notice_runtime(native, count);
    for (int i = 0; i < count && julia_is_noticed() && !evaluation_site; i++) {
        const char *symbol = trace_site_find(native[i]).symbol;
        if (symbol && strcmp(symbol, search.function) == 0)
            evaluation_site = native[i];
    }
}

bool julia_is_noticed(void)
{
    const struct julia *julia = noticed;
    return julia && julia->describe;
}

/* A depot keeps each version of a package in packages/NAME/SLUG/, and the depot can be anywhere. */
static bool is_in_depot(const char *file)
{
    for (const char *at = file; (at = strstr(at, "/packages/")); at++) {
        const char *slug = strchr(at + strlen("/packages/"), '/');
        if (slug && strcspn(slug + 1, "/") == PACKAGE_SLUG_LENGTH &&
            slug[1 + PACKAGE_SLUG_LENGTH] == '/')
            return true;
    }
    return false;
}

static const struct script_frame *keep_frame(const char *file, const char *function, int line)
{
    /* Julia makes the name of each file that it includes absolute, except those of Base. */
    const char *extension = strrchr(file, '.');
    bool is_base = file[0] != '/' && extension && strcmp(extension, ".jl") == 0;
    struct script_frame frame = {script_julia, file, function, line,
                                 is_base || strstr(file, "/share/julia/") || is_in_depot(file)};
    /* The standard library has the names that it had where Julia was built. */
    const char *library = strstr(file, "/share/julia/stdlib/");
    char beside_base[PATH_MAX];
    if (library) {
        snprintf(beside_base, sizeof beside_base, "..%s", library + strlen("/share/julia"));
        frame.file = beside_base;
    }
    if (is_base || library)
        return script_frame_keep_under(noticed->base_folder, &frame);
    frame.file += strncmp(file, "./", 2) == 0 ? 2 : 0; /* as in ./REPL[1] */
    return script_frame_keep(&frame);
}

static const struct script_frame *current_statement(void)
{
    const struct julia *julia = noticed;
    const char *file = julia->statement_file ? *julia->statement_file : NULL;
    int line = julia->statement_line ? *julia->statement_line : 0;
    /* "none" stands for an expression that has no place in a file. */
    if (!file || line <= 0 || strcmp(file, "none") == 0)
        return NULL;
    uint64_t key = key_add_bytes((uint64_t)line, file, strlen(file));
    const struct script_frame *frame = key_cache_find(key);
    if (!frame && (frame = keep_frame(file, TOP_LEVEL, line)))
        key_cache_put(key, frame);
    return frame;
}

const struct script_frame *script_statement(const void *const *native, int count)
{
    const void *site = evaluation_site;
    for (int i = 0; site && i < count; i++) {
        if (native[i] == site)
            return current_statement();
    }
    return NULL;
}

/* Julia would read any library's debug information, which is slow and names no script. */
static bool may_be_julia(const void *address)
{
    struct elf_view view;
    if (!module_view_at(address, &view))
        return true;
    view.symbol_type = STT_OBJECT;
    return elf_view_find(&view, "jl_image_pointers", NULL) != NULL;
}

static void look_up(const void *address, struct inlined_frames *inlined)
{
    struct julia_frame *found = NULL;
    lock_begin_holding(); /* the loader's lock, and Julia's for debug information */
    int count = may_be_julia(address) ? noticed->describe(&found, (uintptr_t)address - 1, 1, 0) : 0;
    lock_end_holding();
    struct script_list list = {inlined->frames, 0, MAX_INLINED};
    for (int i = 0; i < count; i++) {
        if (!found[i].from_c && found[i].function && found[i].file && found[i].line > 0)
            script_list_add(&list, keep_frame(found[i].file, found[i].function, found[i].line));
        free(found[i].function);
        free(found[i].file);
    }
    free(found);
    inlined->count = list.count;
}

static struct inlined_frames frames_at(const void *address)
{
    struct inlined_frames inlined = {0};
    lock_take(&lock);
    struct inlined_frames *known = map_find(&addresses, (uintptr_t)address);
    if (known)
        inlined = *known;
    lock_release(&lock);
    if (known)
        return inlined;

    look_up(address, &inlined);
    lock_take(&lock);
    if (address_count < MAX_ADDRESSES &&
        (known = map_put(&addresses, (uintptr_t)address, sizeof *known))) {
        *known = inlined;
        address_count++;
    }
    lock_release(&lock);
    return inlined;
}

int julia_first_frame(const void *const *native, int count)
{
    int index = julia_is_noticed() ? 0 : count;
    while (index < count && frames_at(native[index]).count == 0)
        index++;
    return index;
}

int script_frames_of_code(const void *const *native, int count, const struct script_frame **frames,
                          int limit)
{
    if (!julia_is_noticed())
        return 0;
    int caller_errno = errno;
    struct script_list list = {frames, 0, limit};
    bool has_statement = false; /* Julia knows only the innermost of those that it is in */
    for (int i = 0; i < count; i++) {
        if (native[i] == evaluation_site && !has_statement) {
            script_list_add(&list, current_statement());
            has_statement = true;
        }
        struct inlined_frames inlined = frames_at(native[i]);
        for (int j = 0; j < inlined.count; j++) {
            script_list_add(&list, inlined.frames[j]);
            has_statement |= strcmp(inlined.frames[j]->function, TOP_LEVEL) == 0;
        }
    }
    errno = caller_errno;
    return list.count;
}

AFTER_FORK(reset_julia)
{
    lock_reset(&lock);
    addresses = (struct map){0};
    address_count = 0;
}
