/* The outcome of a scenario of check mode. */
#ifndef TEST_CHECK_VERDICT_H
#define TEST_CHECK_VERDICT_H

#include "test/scenarios/scenario.h"

/* "silent", "hazard" or "N hazards", for those found since the last verdict. */
const char *verdict_take(void);

/* Lets all work on device 0 finish, by no wait of the program's: Xt itself waits for the device
 * when it has a host operand. So every race here is one that the work happens to win. */
void verdict_let_work_finish(void);

#endif
