/* The functions of test/sim/cusim.h, for programs that are linked against NVIDIA's driver. On a
 * real GPU they end the program. */
#ifndef TEST_SUPPORT_SIMULATOR_H
#define TEST_SUPPORT_SIMULATOR_H

long long simulator_figure(const char *name, int device);
void simulator_fail_call(long long nth);

#endif
