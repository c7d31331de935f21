/* A scenario program defines `scenarios`; scenario.c has its main. Each argument, such as
 * writer/blocking/pool, names a scenario and its parameters, and gets one line of outcome. */
#ifndef TEST_SCENARIOS_SCENARIO_H
#define TEST_SCENARIOS_SCENARIO_H

#include "test/support/support.h"

enum {
    SCENARIO_N = 128 /* the order of most scenarios' matrices */
};

struct scenario {
    const char *name;
    /* Starts with device 0's primary context current. Missing parameters are empty. */
    const char *(*run)(const char *const *parameters);
};

/* Ends with an empty row. */
extern const struct scenario scenarios[];

bool word_is(const char *word, const char *expected);
/* Formats an outcome; an earlier result may be among the arguments. */
const char *outcome_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A handle on device 0 that lasts for the whole run. */
cublasXtHandle_t scenario_handle(void);
/* Xt's first call of a kind loads kernels, which waits for the device and would hide a race. */
void scenario_warm_up(const struct test_product *product, cublasXtHandle_t handle);

#endif
