/* Checks that end a test program, and the lines of output that harness.py reads. */
#ifndef TEST_SUPPORT_CHECK_H
#define TEST_SUPPORT_CHECK_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, #condition, 0))
/* For driver, cuBLAS and pthread calls, which all return 0 on success. */
#define CHECK_OK(call) test_check_status(__FILE__, __LINE__, #call, (int)(call))

_Noreturn void test_fail(const char *file, int line, const char *what, int status);
void test_check_status(const char *file, int line, const char *call, int status);

/* Prints "outcome NAME: TEXT". */
void test_outcome(const char *name, const char *format, ...) __attribute__((format(printf, 2, 3)));

bool test_shim_loaded(void);
/* A counter of include/xtfix.h; 0 without the shim. */
long long test_counter(const char *name);
/* Prints "counter NAME: VALUE" for each; nothing without the shim. */
void test_print_counters(void);

double test_seconds(void);
void test_sleep(double seconds);

#endif
