/* What the stand-in driver exports beyond CUDA. A program that also runs on a GPU finds these
 * with dlsym. docs/simulator.md lists the figures. */
#ifndef TEST_SIM_CUSIM_H
#define TEST_SIM_CUSIM_H

/* A figure of one device, or summed over all when device is -1. Returns -1 for an unknown one. */
long long cusim_stat(const char *name, int device);

/* Fails the nth counted call from now on; 0 fails none. */
void cusim_fail_call(long long nth);

#endif
