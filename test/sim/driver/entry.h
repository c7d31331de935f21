/* Defines a driver function, its export and its cuGetProcAddress row in one place:
 *
 *     DRIVER_ENTRY(cuMemAlloc, _v2, 3020, NEEDS_CONTEXT, (CUdeviceptr *, out), (size_t, bytes)) {
 * ... }
 *
 * The body, callable as cuMemAlloc_v2_body, runs with the simulator's one lock held. */
#ifndef TEST_SIM_DRIVER_ENTRY_H
#define TEST_SIM_DRIVER_ENTRY_H

#include "test/sim/driver/process.h"

enum needs {
    NEEDS_NO_COUNTING, /* how cuBLAS finds the means to keep its calls from being counted */
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT
};

struct entry_point {
    const char *name;
    const char *symbol;
    void (*address)(void);
    int since;
    enum needs needs;
    bool per_thread;
};

/* Every call_enter is followed by call_leave, whatever it returned. */
CUresult call_enter(const struct entry_point *entry, const void *caller);
CUresult call_leave(const struct entry_point *entry, CUresult status);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult tried = (call);                                                                   \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

#define REQUIRE(condition) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)
#define STORE(out, value) ((out) ? (*(out) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

#define EACH_1(f, x) f x
#define EACH_2(f, x, ...) f x, EACH_1(f, __VA_ARGS__)
#define EACH_3(f, x, ...) f x, EACH_2(f, __VA_ARGS__)
#define EACH_4(f, x, ...) f x, EACH_3(f, __VA_ARGS__)
#define EACH_5(f, x, ...) f x, EACH_4(f, __VA_ARGS__)
#define EACH_6(f, x, ...) f x, EACH_5(f, __VA_ARGS__)
#define EACH_7(f, x, ...) f x, EACH_6(f, __VA_ARGS__)
#define EACH_8(f, x, ...) f x, EACH_7(f, __VA_ARGS__)
#define EACH_9(f, x, ...) f x, EACH_8(f, __VA_ARGS__)
#define EACH_10(f, x, ...) f x, EACH_9(f, __VA_ARGS__)
#define EACH_11(f, x, ...) f x, EACH_10(f, __VA_ARGS__)
#define EACH_PICK(_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, n, ...) EACH_##n
#define EACH(f, ...) EACH_PICK(__VA_ARGS__, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(f, __VA_ARGS__)
#define AS_PARAMETER(type, name) type name
#define AS_ARGUMENT(type, name) name

#define ENTRY_BODY(body, ...) static CUresult body(EACH(AS_PARAMETER, __VA_ARGS__))

#define ENTRY_EXPORT(name, symbol, body, since, needs, per_thread, ...)                            \
    EXPORT CUresult symbol(EACH(AS_PARAMETER, __VA_ARGS__));                                       \
    static const struct entry_point symbol##_entry = {name,  #symbol, (void (*)(void))symbol,      \
                                                      since, needs,   per_thread};                 \
    static const struct entry_point *const symbol##_row                                            \
        __attribute__((used, section("entries"))) = &symbol##_entry;                               \
    CUresult symbol(EACH(AS_PARAMETER, __VA_ARGS__))                                               \
    {                                                                                              \
        CUresult entered = call_enter(&symbol##_entry, __builtin_return_address(0));               \
        return call_leave(&symbol##_entry,                                                         \
                          entered ? entered : body(EACH(AS_ARGUMENT, __VA_ARGS__)));               \
    }

#define DRIVER_ENTRY(name, suffix, since, needs, ...)                                              \
    ENTRY_BODY(name##suffix##_body, __VA_ARGS__);                                                  \
    ENTRY_EXPORT(#name, name##suffix, name##suffix##_body, since, needs, false, __VA_ARGS__)       \
    ENTRY_BODY(name##suffix##_body, __VA_ARGS__)

/* Also exports the flavour (_ptsz or _ptds) in which the null stream is the thread's own. */
#define STREAM_ENTRY(name, suffix, flavour, since, ...)                                            \
    ENTRY_BODY(name##suffix##_body, __VA_ARGS__);                                                  \
    ENTRY_EXPORT(#name, name##suffix, name##suffix##_body, since, NEEDS_INIT, false, __VA_ARGS__)  \
    ENTRY_EXPORT(#name, name##suffix##flavour, name##suffix##_body, since, NEEDS_INIT, true,       \
                 __VA_ARGS__)                                                                      \
    ENTRY_BODY(name##suffix##_body, __VA_ARGS__)

/* For a function whose first and _v2 variants behave alike. The body is name_v2_body. */
#define TWICE_ENTRY(name, since, since_v2, needs, ...)                                             \
    ENTRY_BODY(name##_v2_body, __VA_ARGS__);                                                       \
    ENTRY_EXPORT(#name, name, name##_v2_body, since, needs, false, __VA_ARGS__)                    \
    ENTRY_EXPORT(#name, name##_v2, name##_v2_body, since_v2, needs, false, __VA_ARGS__)            \
    ENTRY_BODY(name##_v2_body, __VA_ARGS__)

#endif
