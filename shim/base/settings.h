/* The XTFIX_ variables, read once at the first hooked call. */
#ifndef XTFIX_BASE_SETTINGS_H
#define XTFIX_BASE_SETTINGS_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

enum shim_mode {
    MODE_FIX,
    MODE_CHECK,
    MODE_TRACE,
    MODE_OFF,
};

enum pool_policy {
    POOL_AUTO,
    POOL_CONVERT,
    POOL_OWNER,
    POOL_HOST,
    POOL_GRANT,
    POOL_LEGACY,
};

enum log_format {
    LOG_TEXT,
    LOG_JSONL,
};

enum {
    SETTINGS_PATH_MAX = 4096
};

#define DEFAULT_CACHE_LIMIT ((size_t)256 << 20)

/* Outside MODE_FIX, sync, sync_operands and fast are false and pool is POOL_AUTO, whatever was set.
 */
struct settings {
    enum shim_mode mode;
    bool scope_all; /* every launch, copy, allocation and free, and not only Xt's calls */
    bool sync;
    bool sync_operands;  /* the wait is for work that may touch an operand, and no other */
    double sync_timeout; /* seconds; 0 waits for ever */
    enum pool_policy pool;
    bool fast;
    bool has_memory_limit;
    size_t memory_limit;
    size_t cache_limit; /* the device memory that stays cached in one context */
    bool trap_on_hazard;
    char suppressions[SETTINGS_PATH_MAX]; /* a path, or "" */
    int log_level;
    enum log_format log_format;
    char log_destination[SETTINGS_PATH_MAX]; /* "stderr", "stdout", or a path pattern */
    char log_filter[SETTINGS_PATH_MAX];      /* as given; "" for none */
    char recorder[SETTINGS_PATH_MAX];        /* a path pattern, or "" */
    size_t recorder_size;
};

/* In seconds. */
static inline double settings_longest_wait(const struct settings *settings)
{
    return settings->sync_timeout > 0 ? settings->sync_timeout : INFINITY;
}

static inline bool settings_cure_all(const struct settings *settings)
{
    return settings->scope_all && settings->mode == MODE_FIX;
}

static inline bool settings_records(const struct settings *settings)
{
    return settings->recorder[0] != '\0';
}

/* Whether every launch and copy is followed, and not just passed on. */
static inline bool settings_follow_all_work(const struct settings *settings)
{
    return settings->log_level > 0 || settings->mode == MODE_CHECK || settings->sync_operands ||
           settings_cure_all(settings);
}

/* Valid once hook_start() has returned. */
extern struct settings shim_settings;

typedef void (*settings_complaint_fn)(const char *message, void *user);

/* Fills `settings` from NAME=VALUE strings. Each bad value or unknown XTFIX_ name is one
 * complaint (`complain` may be NULL), and its default applies. */
void settings_parse(char *const *environment, struct settings *settings,
                    settings_complaint_fn complain, void *user);

const char *settings_mode_name(enum shim_mode mode);
const char *settings_pool_name(enum pool_policy pool);

#endif
