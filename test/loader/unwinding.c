/* The unwinder on stacks of every shape. Each argument names one, and gets a line that says how the
 * walk compares with glibc's, which cannot be asked about the stacks that would crash it. */
#include "tracer/stack/unwind.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define FRAME __attribute__((noinline, noclone)) static
/* After a call, so that it does not become a jump. */
#define KEEP(value) __asm__ volatile("" ::"r"(value) : "memory")

enum {
    LIMIT = 64,
    MAX_WALKS = 64,
    PAGE = 1 << 16,
    STACK_BYTES = 4 * PAGE
};

typedef void (*relay_function)(void (*function)(void));

static const char *verdict;
static bool asks_glibc, may_leave_no_trail;
static int depth;

/* Each walk's trail, to hold against the stacks that come after it. */
static struct walked {
    struct trail trail;
    const void *frames[LIMIT];
    int depth;
} walks[MAX_WALKS];
static int walk_count;

/* NULL if trails lead to the frames of a walk, and the walk's own can be followed. */
FRAME const char *fault_of_trails(const void *first)
{
    struct registers start = unwind_own_registers();
    struct walked *own = &walks[walk_count++];
    uint64_t turn;
    own->depth = unwind_from(&start, first, UNWIND_TO_START, own->frames, LIMIT, &own->trail);
    for (const struct walked *other = walks; other < own; other++) {
        if (other->trail.count >= 0 && unwind_follows(&start, &other->trail, &turn) &&
            (other->depth != own->depth ||
             memcmp(other->frames, own->frames, sizeof own->frames) != 0))
            return "followed another stack's trail";
    }
    if (own->trail.count < 0)
        return may_leave_no_trail ? NULL : "no trail";
    return unwind_follows(&start, &own->trail, &turn) ? NULL : "lost its trail";
}

FRAME void compare(void)
{
    const void *first = __builtin_return_address(0);
    const void *ours[LIMIT], *again[LIMIT];
    void *theirs[LIMIT + 1];
    errno = EDOM;
    depth = unwind_stack(first, UNWIND_TO_START, ours, LIMIT);
    bool repeats = unwind_stack(first, UNWIND_TO_START, again, LIMIT) == depth &&
                   !memcmp(ours, again, (size_t)depth * sizeof *ours);
    verdict = !repeats ? "unsteady" : errno != EDOM ? "changed errno" : "ended";
    const char *fault = fault_of_trails(first);
    verdict = fault ? fault : verdict;
    if (!asks_glibc || strcmp(verdict, "ended") != 0)
        return;
    verdict = backtrace(theirs, LIMIT + 1) == depth + 1 ? "same" : "another depth";
    for (int i = 0; i < depth && !strcmp(verdict, "same"); i++) {
        /* An interrupted instruction is given one byte on. */
        if ((uintptr_t)ours[i] - (uintptr_t)theirs[i + 1] > 1)
            verdict = "another frame";
    }
}

FRAME void recurse(int levels) // NOLINT(misc-no-recursion)
{
    if (levels > 0)
        recurse(levels - 1);
    else
        compare();
    KEEP(levels);
}

static void plain(void)
{
    recurse(10);
}

static void deep(void)
{
    recurse(3 * LIMIT);
}

FRAME void with_alloca(size_t size)
{
    void *block = alloca(size);
    plain();
    KEEP(block);
}

/* The same return addresses, at other distances. */
static void variable(void)
{
    for (volatile size_t size = 16; size < 100000 && (!verdict || !strcmp(verdict, "same"));
         size *= 5)
        with_alloca(size);
}

/* GCC describes such a frame by expressions. */
FRAME void realigned(void)
{
    _Alignas(256) char aligned[256];
    volatile size_t size = 100;
    void *block = alloca(size);
    variable();
    KEEP(aligned);
    KEEP(block);
}

FRAME void huge(void)
{
    char block[3 << 20];
    may_leave_no_trail = true;
    plain();
    KEEP(block);
}

static void *start_thread(void *unused)
{
    variable();
    return unused;
}

static void thread(void)
{
    pthread_t other;
    pthread_create(&other, NULL, start_thread, NULL);
    pthread_join(other, NULL);
}

/* Nothing can be read on either side of it. */
static char *map_stack(void)
{
    char *all = mmap(NULL, STACK_BYTES + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(all + PAGE, STACK_BYTES, PROT_READ | PROT_WRITE);
    return all + PAGE;
}

static void handle(int number)
{
    plain(); // NOLINT(bugprone-signal-handler,cert-sig30-c): the signal is raised on purpose
    KEEP(number);
}

static void in_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void on_signal_stack(void)
{
    sigaltstack(&(stack_t){.ss_sp = map_stack(), .ss_size = STACK_BYTES}, NULL);
    may_leave_no_trail = true;
    in_handler();
}

static void run_on_own_stack(void (*function)(void))
{
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = map_stack(), .ss_size = STACK_BYTES};
    callee.uc_link = &caller;
    makecontext(&callee, function, 0);
    swapcontext(&caller, &callee);
}

static void coroutine(void)
{
    run_on_own_stack(variable);
}

/* Code that calls its argument from a frame of 16 bytes, and the start of its tables. */
#if defined(__x86_64__)
static const uint8_t relay_code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
#define RETURN_COLUMN 16
#define SP_COLUMN 7
#else
static const uint32_t relay_code[] = {0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#define RETURN_COLUMN 30
#define SP_COLUMN 31
#endif

static void tell_libgcc(const char *function, void *tables)
{
    ((void (*)(void *))dlsym(dlopen("libgcc_s.so.1", RTLD_NOW), function))(tables);
}

/* `frame_bytes` is what the tables claim, or 0 for no tables. */
static void through_generated_code(uint32_t frame_bytes)
{
    char *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, relay_code, sizeof relay_code);
    mprotect(code, PAGE, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(code, code + sizeof relay_code);
    struct {
        uint8_t common[16];
        uint32_t length, link;
        uint64_t start, size;
        uint8_t instructions[8];
        uint32_t end;
    } tables = {{12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, RETURN_COLUMN},
                28,
                20,
                (uintptr_t)code,
                sizeof relay_code,
                {0x80 | RETURN_COLUMN, 1, 0x0c, SP_COLUMN, 0x80 | (frame_bytes & 0x7f),
                 0x80 | (frame_bytes >> 7 & 0x7f), 0x80 | (frame_bytes >> 14 & 0x7f),
                 frame_bytes >> 21},
                0};
    if (frame_bytes)
        tell_libgcc("__register_frame", &tables);
    ((relay_function)(void *)code)(compare);
    if (frame_bytes)
        tell_libgcc("__deregister_frame", &tables);
}

static void registered(void)
{
    through_generated_code(16);
}

static void unregistered(void)
{
    through_generated_code(0);
}

/* The claimed frames end in the guard page, and far beyond it. */
static void through_wrong_tables(void)
{
    through_generated_code(PAGE / 2);
    through_generated_code(1 << 27);
}

static void wrong_tables(void)
{
    asks_glibc = false;
    may_leave_no_trail = true;
    run_on_own_stack(through_wrong_tables);
}

static void reloaded(void)
{
    relay_function relays[2];
    const char *names[] = {"libunwinding_512.so", "libunwinding_256.so"};
    for (int i = 0; i < 2; i++) {
        void *plugin = dlopen(names[i], RTLD_NOW);
        relays[i] = (relay_function)dlsym(plugin, "relay");
        relays[i](plain);
        dlclose(plugin);
    }
    if (relays[0] != relays[1])
        verdict = "loaded elsewhere";
}

int main(int argc, char **argv)
{
#define SHAPE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {SHAPE(plain),       SHAPE(deep),      SHAPE(variable),
                  SHAPE(realigned),   SHAPE(huge),      SHAPE(thread),
                  SHAPE(in_handler),  SHAPE(coroutine), SHAPE(on_signal_stack),
                  SHAPE(registered),  SHAPE(reloaded),  SHAPE(unregistered),
                  SHAPE(wrong_tables)};
    for (int i = 1; i < argc; i++) {
        for (size_t j = 0; j < sizeof shapes / sizeof *shapes; j++) {
            if (strcmp(argv[i], shapes[j].name) != 0)
                continue;
            verdict = NULL;
            asks_glibc = true;
            may_leave_no_trail = false;
            shapes[j].run();
            printf("%s: %s, %d\n", argv[i], verdict, depth);
        }
    }
    return 0;
}
