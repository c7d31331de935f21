/* Passes for libxtfix.so and repairs nothing, so the doctor must find nothing cured. */
#include <signal.h>
#include <stdlib.h>

#include "xtfix.h"

const char *xtfix_version(void)
{
    return XTFIX_VERSION;
}

/* IDLE_COUNT is every counter's value; below 0 it hangs the caller. */
long long xtfix_counter(const char *name)
{
    (void)name;
    const char *text = getenv("IDLE_COUNT");
    long long count = text ? strtoll(text, NULL, 10) : 0;
    if (count < 0)
        raise(SIGSTOP);
    return count;
}
