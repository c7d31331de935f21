/* The cuBLAS libraries in the process. There can be several, and a handle works with one only. */
#ifndef XTFIX_CUDA_CUBLAS_H
#define XTFIX_CUDA_CUBLAS_H

#include "shim/cuda/cuda.h"

struct cublas_library;

/* The library that serves `function`, a real Xt function that the program called. NULL if there
 * is none. The result lives as long as the process. */
struct cublas_library *cublas_library_of(const void *function);

/* Whether code at `address` belongs to a libcublas that has served Xt. */
bool cublas_holds_code(const void *address);

/* The library's function of that exported name, or NULL. Costs one hash look-up. */
void *cublas_find(const struct cublas_library *library, const char *name);

/* The answer of the first library that one place in the code asked. */
struct cublas_memo {
    _Atomic(const struct cublas_library *) library;
    _Atomic(void *) function;
};

void *cublas_recall(struct cublas_memo *memo, const struct cublas_library *library,
                    const char *name);

/* As cublas_find(), for a constant name. Asking again costs next to nothing. */
#define CUBLAS_FIND(library, name)                                                                 \
    __extension__({                                                                                \
        static struct cublas_memo memo_;                                                           \
        cublas_recall(&memo_, library, name);                                                      \
    })

/* Calls the library, as in CUBLAS(library, cublasXtCreate, &handle). */
#define CUBLAS(library, name, ...)                                                                 \
    __extension__({                                                                                \
        __typeof__(&name) function_ = (__typeof__(&name))CUBLAS_FIND(library, #name);              \
        function_ ? function_(__VA_ARGS__) : CUBLAS_STATUS_NOT_SUPPORTED;                          \
    })

#endif
