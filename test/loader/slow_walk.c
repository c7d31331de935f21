/* Makes a fork come while another thread's look-up is inside the shim's dl_iterate_phdr. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#include "test/loader/stand_in.h"

typedef int (*visitor)(struct dl_phdr_info *module, size_t size, void *data);

static _Thread_local bool is_slow;
static sem_t inside;
static pthread_t caller;

static int linger(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)module, (void)size, (void)data;
    sem_post(&inside);
    usleep(100 * 1000);
    return 1;
}

int dl_iterate_phdr(visitor callback, void *data)
{
    __typeof__(&dl_iterate_phdr) real = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    if (is_slow)
        real(linger, NULL);
    is_slow = false;
    return real(callback, data);
}

static void *look_up_slowly(void *name)
{
    is_slow = true;
    return dlsym(RTLD_DEFAULT, name);
}

int start_slow_lookup(void)
{
    sem_init(&inside, 0, 0);
    return pthread_create(&caller, NULL, look_up_slowly, "cuInit") || sem_wait(&inside);
}
