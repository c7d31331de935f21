#include "shim/transfer/host_copy.h"

#include "shim/base/size.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    CACHE_LINE = 64,
    PREFETCH_BYTES = 2048,
    /* A large output goes past the cache. A bounce buffer never does: the device reads it faster
     * there. */
    PAST_CACHE_BYTES = 2 << 20,
};

#ifdef __SSE2__
/* Non-temporal stores do not read the lines that they replace. */
static inline void stream_line(char *to, const char *from)
{
    __builtin_prefetch(from + PREFETCH_BYTES, 0, 2);
    const __m128i *source = (const __m128i *)from;
    __m128i *target = (__m128i *)to;
    _mm_stream_si128(target, _mm_loadu_si128(source));
    _mm_stream_si128(target + 1, _mm_loadu_si128(source + 1));
    _mm_stream_si128(target + 2, _mm_loadu_si128(source + 2));
    _mm_stream_si128(target + 3, _mm_loadu_si128(source + 3));
}

/* Two halves side by side keep more reads under way, which counts when the host's memory is busy.
 * Filling a bounce buffer this way is slower than memcpy. */
static void copy_past_cache(char *to, const char *from, size_t size)
{
    size_t head = size_min(-(uintptr_t)to % CACHE_LINE, size);
    size_t half = (size - head) / 2 / CACHE_LINE * CACHE_LINE, done = head + 2 * half;
    memcpy(to, from, head);
    for (size_t at = head; at < head + half; at += CACHE_LINE) {
        stream_line(to + at, from + at);
        stream_line(to + at + half, from + at + half);
    }
    memcpy(to + done, from + done, size - done);
}

static void publish_stores(void)
{
    _mm_sfence();
}
#else
static void copy_past_cache(char *to, const char *from, size_t size)
{
    memcpy(to, from, size);
}

static void publish_stores(void)
{
}
#endif

/* Copies the rows from `top` to just before `bottom`. */
static void copy_column(const struct host_copy *copy, size_t column, size_t top, size_t bottom,
                        bool past_cache)
{
    size_t unit = copy->element_size, size = (bottom - top) * unit;
    char *matrix =
        copy->matrix + (host_column_offset(copy->ld, copy->ld_step, column) + top) * unit;
    char *dense = copy->dense + (column * copy->rows + top) * unit;
    char *to = copy->to_matrix ? matrix : dense;
    const char *from = copy->to_matrix ? dense : matrix;
    if (past_cache)
        copy_past_cache(to, from, size);
    else
        memcpy(to, from, size);
}

void host_copy_range(const struct host_copy *copy, size_t first, size_t end)
{
    bool past_cache =
        copy->to_matrix && copy->rows * copy->columns * copy->element_size >= PAST_CACHE_BYTES;
    struct host_copy block = *copy;
    if (block.part == PART_ALL && block.ld == block.rows && block.ld_step == 0)
        block.ld = block.rows *= block.columns;

    for (size_t column = first / block.rows; column * block.rows < end; column++) {
        size_t start = column * block.rows;
        size_t top = first > start ? first - start : 0;
        size_t bottom = size_min(end - start, block.rows);
        if (block.part == PART_LOWER && top < column)
            top = column;
        if (block.part == PART_UPPER)
            bottom = size_min(bottom, block.rows - block.columns + column + 1);
        if (top < bottom)
            copy_column(&block, column, top, bottom, past_cache);
    }
    publish_stores();
}
