/* Names of errors, and the log that explains them. */
#include "test/sim/driver/entry.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ERROR(name, text)                                                                          \
    {                                                                                              \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, text                                               \
    }

static const struct error {
    CUresult status;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(DEINITIALIZED, "driver shutting down"),
    ERROR(NO_DEVICE, "no device"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "invalid kernel image"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "these devices are not peers"),
    ERROR(INVALID_PTX, "invalid PTX"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "not possible in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(ILLEGAL_ADDRESS, "illegal memory access"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    ERROR(PEER_ACCESS_NOT_ENABLED, "peer access is not enabled"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "host memory is already registered"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "host memory is not registered"),
    ERROR(ILLEGAL_INSTRUCTION, "illegal instruction"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(NOT_PERMITTED, "operation not permitted"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "not permitted during a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error broke the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "two captures would be merged"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
    ERROR(STREAM_CAPTURE_ISOLATION, "a capture would depend on uncaptured work"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR(UNKNOWN, "unknown error"),
};

enum {
    LOG_LINES = 100,
    LOG_LINE_BYTES = 256
};

static char lines[LOG_LINES][LOG_LINE_BYTES];
static CUlogIterator line_count;

static const struct error *find_error(CUresult status)
{
    static const struct error unknown;
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].status == status)
            return &errors[i];
    return &unknown;
}

const char *error_name(CUresult status)
{
    return find_error(status)->name;
}

void error_log(const char *format, ...)
{
    char message[LOG_LINE_BYTES - 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int second = (int)(now.tv_sec % 86400);
    snprintf(lines[line_count++ % LOG_LINES], LOG_LINE_BYTES,
             "[%02d:%02d:%02d.%03d][%lu][CUDA][E] %s\n", second / 3600, second / 60 % 60,
             second % 60, (int)(now.tv_nsec / 1000000 % 1000), (unsigned long)pthread_self(),
             message);
}

DRIVER_ENTRY(cuGetErrorName, , 6000, NEEDS_NOTHING, (CUresult, status), (const char **, name))
{
    TRY(STORE(name, error_name(status)));
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_ENTRY(cuGetErrorString, , 6000, NEEDS_NOTHING, (CUresult, status), (const char **, text))
{
    TRY(STORE(text, find_error(status)->text));
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_ENTRY(cuLogsCurrent, , 12090, NEEDS_NOTHING, (CUlogIterator *, iterator), (unsigned, flags))
{
    REQUIRE(flags == 0);
    return STORE(iterator, line_count);
}

/* When the buffer is too small, the newest lines are the ones kept. */
DRIVER_ENTRY(cuLogsDumpToMemory, , 12090, NEEDS_NOTHING, (CUlogIterator *, iterator),
             (char *, buffer), (size_t *, size), (unsigned, flags))
{
    REQUIRE(buffer && size && *size && flags == 0);
    CUlogIterator oldest = iterator ? *iterator : 0, first = line_count;
    for (size_t needed = 1; first > oldest && line_count - first < LOG_LINES; first--) {
        needed += strlen(lines[(first - 1) % LOG_LINES]);
        if (needed > *size)
            break;
    }
    char *end = buffer;
    *end = '\0';
    for (; first < line_count; first++)
        end = stpcpy(end, lines[first % LOG_LINES]);
    *size = (size_t)(end - buffer);
    if (iterator)
        *iterator = line_count;
    return CUDA_SUCCESS;
}
