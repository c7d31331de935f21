/* Makes a plugin call its plugin_run as it is loaded or unloaded, if $PLUGIN_RUNS_IN says so. */
#include <stdlib.h>
#include <string.h>

/* Keeps the call within this plugin when several are loaded. */
__attribute__((visibility("protected"))) int plugin_run(void);

static void run_in(const char *moment)
{
    const char *wanted = getenv("PLUGIN_RUNS_IN");
    if (wanted && strstr(wanted, moment))
        plugin_run();
}

__attribute__((constructor)) static void construct(void)
{
    run_in("constructor");
}

__attribute__((destructor)) static void destruct(void)
{
    run_in("destructor");
}
