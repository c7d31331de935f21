#include "test/support/simulator.h"

#include <dlfcn.h>

#include "test/sim/cusim.h"
#include "test/support/check.h"

long long simulator_figure(const char *name, int device)
{
    __typeof__(&cusim_stat) stat = dlsym(RTLD_DEFAULT, "cusim_stat");
    CHECK(stat);
    return stat(name, device);
}

void simulator_fail_call(long long nth)
{
    __typeof__(&cusim_fail_call) fail_call = dlsym(RTLD_DEFAULT, "cusim_fail_call");
    CHECK(fail_call);
    fail_call(nth);
}
