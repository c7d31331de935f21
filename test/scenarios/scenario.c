#include "test/scenarios/scenario.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_WORDS = 8
};

static cublasXtHandle_t shared_handle;

bool word_is(const char *word, const char *expected)
{
    return strcmp(word, expected) == 0;
}

const char *outcome_format(const char *format, ...)
{
    static char outcome[256];
    char text[sizeof outcome];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(outcome, sizeof outcome, "%s", text);
    return outcome;
}

cublasXtHandle_t scenario_handle(void)
{
    if (!shared_handle)
        shared_handle = test_xt_create(1, (int[]){0});
    return shared_handle;
}

void scenario_warm_up(const struct test_product *product, cublasXtHandle_t handle)
{
    CHECK_OK(test_product_run(product, handle));
    test_product_load(product);
}

/* Stock Xt can leave an earlier scenario's stack of contexts deeper than it was. */
static void start_afresh(void)
{
    CUcontext popped;
    CHECK_OK(cuInit(0));
    while (test_current_context())
        CHECK_OK(cuCtxPopCurrent(&popped));
    test_use_device(0);
}

static bool run_scenario(const char *argument)
{
    char copy[256], *rest = copy;
    const char *words[MAX_WORDS];
    snprintf(copy, sizeof copy, "%s", argument);
    for (size_t i = 0; i < MAX_WORDS; i++)
        words[i] = rest ? strsep(&rest, "/") : "";
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++) {
        if (word_is(words[0], scenario->name)) {
            start_afresh();
            test_outcome(argument, "%s", scenario->run(words + 1));
            return true;
        }
    }
    return false;
}

static int usage(const char *program)
{
    fprintf(stderr, "usage: %s SCENARIO[/PARAMETER]... ...\nscenarios:", program);
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        fprintf(stderr, " %s", scenario->name);
    fputc('\n', stderr);
    return 2;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return usage(argv[0]);
    for (int i = 1; i < argc; i++)
        if (!run_scenario(argv[i]))
            return usage(argv[0]);
    if (shared_handle)
        CHECK_OK(cublasXtDestroy(shared_handle));
    test_print_counters();
    return 0;
}
