/* Usage: privileged SHIM
 * Starts the shim. The loader ignores LD_PRELOAD in a set-id program, so this opens the shim
 * itself, which stands for /etc/ld.so.preload. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/auxv.h>

int main(int argc, char **argv)
{
    void *shim = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    const char *(*mode)(void) = shim ? (const char *(*)(void))dlsym(shim, "xtfix_mode") : NULL;
    if (!mode)
        return 1;
    printf("outcome secure: %lu\noutcome mode: %s\n", getauxval(AT_SECURE), mode());
    return 0;
}
