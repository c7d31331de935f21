/* Programs that are hard on a log: they crash, fork, close descriptors and unload code. */
#include "test/scenarios/scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4,
    LOOKUPS_A_THREAD = 25,
    LONG_NAME = 3000,
    DESCRIPTOR_LIMIT = 256
};

static void query(int times)
{
    int count;
    for (int i = 0; i < times; i++)
        CHECK_OK(cuDeviceGetCount(&count));
}

static const char *multiply(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = test_product_create(8, TEST_LEGACY, 0);
    const char *verdict =
        test_product_verdict(&product, test_product_run(&product, scenario_handle()));
    test_product_destroy(&product);
    return verdict;
}

static void kill_when_awaited(void *unused)
{
    (void)unused;
    while (test_counter("waits") == 0)
        test_sleep(0.001);
    kill(getpid(), SIGKILL);
}

/* Dies inside its second dgemm. */
static const char *die(const char *const *parameters)
{
    static const double zero = 0;
    struct test_product product = test_product_create(8, TEST_LEGACY, 0);
    const double *alpha = product.a.data;
    CHECK_OK(test_product_run(&product, scenario_handle()));
    CHECK_OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    if (word_is(parameters[0], "kill")) {
        alpha = &zero;
        CHECK_OK(cuLaunchHostFunc(test_create_stream(0), kill_when_awaited, NULL));
    }
    query(7);
    cublasXtDgemm(scenario_handle(), CUBLAS_OP_N, CUBLAS_OP_N, 5, 6, 7, alpha, product.a.data, 8,
                  product.b.data, 8, &zero, product.c.data, 8);
    return "alive";
}

/* Each name takes five bytes a character once escaped, so a record is several times PIPE_BUF. */
static void *look_up_long_names(void *unused)
{
    char name[LONG_NAME + 1] = "";
    void *function;
    memset(name, '\n', LONG_NAME);
    for (int i = 0; i < LOOKUPS_A_THREAD; i++) {
        cuGetProcAddress(name, &function, 13000, 0, NULL);
        query(1);
    }
    return unused;
}

static const char *crowd(const char *const *parameters)
{
    (void)parameters;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_OK(pthread_create(&threads[i], NULL, look_up_long_names, NULL));
    for (int i = 0; i < THREADS; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
    return "done";
}

/* Logs under a file-size limit that it sets after the log has been opened. */
static const char *limited(const char *const *parameters)
{
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10000, 10000}));
    query(100);
    return multiply(parameters);
}

/* The shim must leave no trace in how the two signals of a failed write are handled. */
static const char *signals(const char *const *parameters)
{
    static const int numbers[] = {SIGPIPE, SIGXFSZ};
    sigset_t blocked;
    sigset_t pending;
    (void)parameters;
    CHECK_OK(pthread_sigmask(SIG_BLOCK, NULL, &blocked));
    CHECK_OK(sigpending(&pending));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        CHECK_OK(sigaction(numbers[i], NULL, &action));
        if (action.sa_handler != SIG_DFL || sigismember(&blocked, numbers[i]) ||
            sigismember(&pending, numbers[i]))
            return "changed";
    }
    return "untouched";
}

/* Closes every descriptor from 3 on, and with "reuse" puts a file of its own in each place. */
static const char *descriptors(const char *const *parameters)
{
    CHECK_OK(mkdir("elsewhere", 0700));
    CHECK_OK(chdir("elsewhere"));
    for (int round = 0; round < 2; round++) {
        for (int i = 3; i < DESCRIPTOR_LIMIT; i++)
            close(i);
        if (word_is(parameters[0], "reuse")) {
            int own = open("../own-file", O_WRONLY | O_CREAT, 0600);
            for (int i = own + 1; i < DESCRIPTOR_LIMIT; i++)
                CHECK(dup2(own, i) == i);
        }
        query(3);
    }
    return "done";
}

static const char *forked(const char *const *parameters)
{
    int status;
    int version;
    (void)parameters;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        cuDriverGetVersion(&version);
        exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return outcome_format("%d", child);
}

/* Starts itself with `parameters[0]` as the scenario, and counts the child's lines of log. */
static const char *spawn(const char *const *parameters)
{
    char line[4096];
    int ends[2];
    int status;
    int logged = 0;
    CHECK_OK(pipe(ends));
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execl("/proc/self/exe", "survival", parameters[0], NULL);
        _exit(1);
    }
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    CHECK(output != NULL);
    while (fgets(line, sizeof line, output))
        logged += line[0] == '{';
    fclose(output);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return outcome_format("%d records in the child's output", logged);
}

static const char *open_files(const char *const *parameters)
{
    int inheritable = 0;
    (void)parameters;
    for (int i = 3; i < DESCRIPTOR_LIMIT; i++)
        inheritable += fcntl(i, F_GETFD) == 0;
    return outcome_format("%d inheritable", inheritable);
}

static void *call_plugin(const char *name)
{
    char path[64];
    char symbol[64];
    snprintf(path, sizeof path, "./libplugin_%s.so", name);
    snprintf(symbol, sizeof symbol, "%s_query", name);
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin != NULL);
    void *function = dlsym(plugin, symbol);
    CHECK(function && ((int (*)(void))function)() > 0);
    CHECK_OK(dlclose(plugin));
    return function;
}

static const char *plugins(const char *const *parameters)
{
    (void)parameters;
    void *first = call_plugin("first");
    return call_plugin("other") == first ? "same address" : "moved";
}

static const char *early(const char *const *parameters)
{
    (void)parameters;
    return dlopen("./libearly_plugin.so", RTLD_NOW) ? "loaded" : dlerror();
}

/* A launch is the first call to walk the stack, for which glibc loads a library. */
static const char *error_state(const char *const *parameters)
{
    (void)parameters;
    CUfunction fill = test_load_kernel("fill_f64");
    struct test_buffer buffer = test_buffer_create(TEST_LEGACY, 0, sizeof(double));
    CHECK(dlopen("./no-such-library.so", RTLD_NOW) == NULL);
    errno = EDOM;
    test_launch_fill(fill, NULL, buffer.data, 1, 1);
    bool errno_kept = errno == EDOM;
    const char *error = dlerror();
    bool dlerror_kept = error && strstr(error, "no-such-library");
    test_buffer_destroy(&buffer);
    return outcome_format("errno %s, dlerror %s", errno_kept ? "kept" : "lost",
                          dlerror_kept ? "kept" : "lost");
}

const struct scenario scenarios[] = {
    {"multiply", multiply},
    {"die", die},
    {"crowd", crowd},
    {"limited", limited},
    {"signals", signals},
    {"descriptors", descriptors},
    {"forked", forked},
    {"spawn", spawn},
    {"open_files", open_files},
    {"plugins", plugins},
    {"early", early},
    {"error_state", error_state},
    {0},
};
