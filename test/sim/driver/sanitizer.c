/* Every driver call takes one lock. If ThreadSanitizer saw it, any two threads that call CUDA
 * would look synchronised and the races of the program under test would stay hidden. So the lock,
 * and what it guards, are kept from it, and only submitting work and waiting for work order
 * threads. CUSIM_TSAN_SELF=1 shows it everything, to check the simulator itself. */
#include "test/sim/driver/process.h"

#define WEAK __attribute__((weak, visibility("default")))

WEAK void AnnotateIgnoreSyncBegin(const char *file, int line);
WEAK void AnnotateIgnoreSyncEnd(const char *file, int line);
WEAK void AnnotateIgnoreWritesBegin(const char *file, int line);
WEAK void AnnotateIgnoreWritesEnd(const char *file, int line);
WEAK void AnnotateHappensBefore(const char *file, int line, void *address);
WEAK void AnnotateHappensAfter(const char *file, int line, void *address);

static long work_order;

static bool hiding(void)
{
    return AnnotateIgnoreSyncBegin && !settings()->tsan_self;
}

static void hide_synchronisation(bool hide)
{
    (hide ? AnnotateIgnoreSyncBegin : AnnotateIgnoreSyncEnd)(__FILE__, __LINE__);
}

/* The annotation for writes covers reads too. */
void sanitizer_hide_accesses(bool hide)
{
    if (hiding())
        (hide ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)(__FILE__, __LINE__);
}

void sanitizer_hide_lock(bool hide)
{
    if (hiding())
        hide_synchronisation(hide);
    sanitizer_hide_accesses(hide);
}

static void annotate_work(void (*annotate)(const char *, int, void *))
{
    if (!hiding())
        return;
    hide_synchronisation(false);
    annotate(__FILE__, __LINE__, &work_order);
    hide_synchronisation(true);
}

void sanitizer_release_work(void)
{
    annotate_work(AnnotateHappensBefore);
}

void sanitizer_acquire_work(void)
{
    annotate_work(AnnotateHappensAfter);
}
