/* A user's program, built against the installed header: asks whether it is protected. */
#include <dlfcn.h>
#include <stdio.h>
#include <xtfix.h>

int main(void)
{
    xtfix_version_fn version = (xtfix_version_fn)dlsym(RTLD_DEFAULT, "xtfix_version");
    xtfix_mode_fn mode = (xtfix_mode_fn)dlsym(RTLD_DEFAULT, "xtfix_mode");
    if (version && mode)
        printf("xtfix %s, mode %s\n", version(), mode());
    else
        printf("unprotected\n");
    return 0;
}
