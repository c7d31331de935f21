#include "tracer/sink.h"

#include "tracer/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NO_DESCRIPTOR = -1,
    /* Out of the way of programs that count on the lowest free number, or on fixed ones. */
    FIRST_OWN_DESCRIPTOR = 200,
    PATIENCE_MS = 10000,
    TROUBLE_MAX = 512
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct trace_config *config;
static char start_folder[PATH_MAX];
static bool is_forked;

static int descriptor = NO_DESCRIPTOR;
static bool is_own_file;
static bool own_file_seeks;
static int own_mark;
static bool was_reopened;
static bool pipe_lock_is_stuck;

static atomic_bool has_failed;
static atomic_bool has_trouble;
static char trouble[TROUBLE_MAX];

static bool destination_is(const char *word)
{
    return strcmp(config->destination, word) == 0;
}

static void note_trouble(const char *action, const char *name, const char *cause,
                         const char *sequel)
{
    snprintf(trouble, sizeof trouble, "cannot %s the log %.300s: %s; %s", action, name, cause,
             sequel);
    has_trouble = true;
}

static void give_up(const char *action, const char *name, const char *cause)
{
    note_trouble(action, name, cause, "only warnings are logged from here on");
    if (is_own_file)
        close(descriptor);
    is_own_file = false;
    descriptor = STDERR_FILENO;
    has_failed = true;
}

/* True of files, and false of pipes, sockets and terminals. */
static bool can_seek(void)
{
    return lseek(descriptor, 0, SEEK_CUR) >= 0;
}

static void open_path(const char *path)
{
    /* Without O_NONBLOCK, a named pipe that nobody reads would stop the program here. */
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int opened = open(path, flags, S_IRUSR | S_IWUSR);
    if (opened < 0) {
        give_up("open", path, strerror(errno));
        return;
    }
    descriptor = fcntl(opened, F_DUPFD_CLOEXEC, FIRST_OWN_DESCRIPTOR);
    if (descriptor < 0)
        descriptor = opened;
    else
        close(opened);
    is_own_file = true;
    own_file_seeks = can_seek();
    /* The signal is a mark that stays with this opening of the file. Without O_ASYNC it is never
     * sent. Comparing inodes would do too, but fstat slows the next write and stalls on NFS. */
    fcntl(descriptor, F_SETSIG, SIGRTMAX - 3);
    own_mark = fcntl(descriptor, F_GETSIG);
}

static void open_file(void)
{
    struct trace_text expanded;
    char path[2 * PATH_MAX];
    trace_text_init(&expanded);
    if (trace_destination_expand(&expanded, config->destination)) {
        const char *name = trace_text_string(&expanded);
        bool from_start = name[0] != '/' && start_folder[0];
        snprintf(path, sizeof path, "%s%s%s", from_start ? start_folder : "", from_start ? "/" : "",
                 name);
        open_path(path);
    } else {
        give_up("open", config->destination, "a % must be one of %p, %h, %q{VAR} and %%");
    }
    trace_text_release(&expanded);
}

static void open_destination(void)
{
    descriptor = STDERR_FILENO;
    if (destination_is("stderr"))
        return;
    if (destination_is("stdout")) {
        /* A child's standard output is often a pipe whose contents its parent parses. */
        if (!is_forked && trace_destination_is_first(config->destination_variable))
            descriptor = STDOUT_FILENO;
    } else if (config->privileged) {
        note_trouble("open", config->destination, "a privileged process takes no log path",
                     "using standard error");
    } else {
        open_file();
    }
}

/* The program may have closed the descriptor, and may have a file of its own there by now. */
static bool still_owns_file(void)
{
    return fcntl(descriptor, F_GETSIG) == own_mark;
}

static void reopen_file(void)
{
    is_own_file = false;
    if (!was_reopened)
        note_trouble("write", config->destination, "the program closed its descriptor",
                     "opening it again");
    was_reopened = true;
    open_file();
}

static bool files_are_limited(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

static bool set_pipe_lock(short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET};
    return fcntl(descriptor, F_SETLK, &range) == 0;
}

/* A pipe splits writes beyond PIPE_BUF, so processes that share one take turns. */
static bool lock_pipe(void)
{
    for (int waited_ms = 0; !pipe_lock_is_stuck; waited_ms++) {
        if (set_pipe_lock(F_WRLCK))
            return true;
        if (errno != EAGAIN && errno != EACCES)
            break;
        poll(NULL, 0, 1);
        pipe_lock_is_stuck = waited_ms == PATIENCE_MS;
    }
    return false;
}

/* Returns 0 or an error number. */
static int write_all(const char *bytes, size_t count)
{
    while (count > 0) {
        ssize_t written = write(descriptor, bytes, count);
        if (written > 0) {
            bytes += written;
            count -= (size_t)written;
        } else if (written == 0) {
            return EIO;
        } else if (errno == EAGAIN) {
            struct pollfd writable = {.fd = descriptor, .events = POLLOUT};
            if (poll(&writable, 1, PATIENCE_MS) == 0)
                return ETIMEDOUT;
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

/* A failed write can raise a fatal signal. It is blocked meanwhile, and taken if it is ours. */
static int write_without_signal(const char *bytes, size_t count, int signal_number)
{
    sigset_t blocked;
    sigset_t previous;
    sigset_t pending;
    sigemptyset(&blocked);
    sigaddset(&blocked, signal_number);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    bool was_pending = sigismember(&previous, signal_number) && sigpending(&pending) == 0 &&
                       sigismember(&pending, signal_number);
    int error = write_all(bytes, count);
    if (error && !was_pending)
        sigtimedwait(&blocked, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

static int write_record(const char *bytes, size_t count)
{
    if (is_own_file ? own_file_seeks : can_seek())
        return files_are_limited() ? write_without_signal(bytes, count, SIGXFSZ)
                                   : write_all(bytes, count);
    bool locked = lock_pipe();
    int error = write_without_signal(bytes, count, SIGPIPE);
    if (locked)
        set_pipe_lock(F_UNLCK);
    return error;
}

static void write_locked(const char *bytes, size_t count, bool vital)
{
    if (is_own_file && !still_owns_file())
        reopen_file();
    if (!has_failed) {
        int error = write_record(bytes, count);
        if (!error)
            return;
        give_up("write", config->destination, strerror(error));
    }
    if (vital)
        write_record(bytes, count);
}

/* A thread that was cancelled in a system call here would keep the lock. */
void trace_sink_write(const char *bytes, size_t count, bool vital)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    write_locked(bytes, count, vital);
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

void trace_sink_open(void)
{
    if (descriptor == NO_DESCRIPTOR)
        open_destination();
}

bool trace_sink_has_failed(void)
{
    return has_failed;
}

void trace_sink_report_trouble(void)
{
    char message[TROUBLE_MAX];
    if (!has_trouble || !atomic_exchange(&has_trouble, false))
        return;
    pthread_mutex_lock(&lock);
    memcpy(message, trouble, sizeof message);
    pthread_mutex_unlock(&lock);
    config->complain(message);
}

void trace_sink_configure(const struct trace_config *new_config)
{
    config = new_config;
    if (!getcwd(start_folder, sizeof start_folder))
        start_folder[0] = '\0';
}

void trace_sink_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    if (is_own_file && still_owns_file())
        close(descriptor);
    descriptor = NO_DESCRIPTOR;
    is_forked = true;
    is_own_file = false;
    was_reopened = false;
    has_failed = false;
    has_trouble = false;
}
