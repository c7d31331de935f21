#include "test/check/verdict.h"

const char *verdict_take(void)
{
    static long long seen;
    long long found = test_counter("hazards") - seen;
    seen += found;
    if (found > 1)
        return outcome_format("%lld hazards", found);
    return found ? "hazard" : "silent";
}

void verdict_let_work_finish(void)
{
    struct test_product product = test_product_create(8, TEST_PAGEABLE, 0);
    CHECK_OK(test_product_run(&product, scenario_handle()));
    test_product_destroy(&product);
}
