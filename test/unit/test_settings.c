#include "shim/base/settings.h"

#include <criterion/criterion.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct heard {
    int count;
    char last[600];
};

static struct heard heard;

static void listen(const char *message, void *user)
{
    struct heard *listener = user;
    listener->count++;
    (void)snprintf(listener->last, sizeof listener->last, "%s", message);
}

static struct settings parse_all(char **environment)
{
    struct settings settings;
    heard.count = 0;
    settings_parse(environment, &settings, listen, &heard);
    return settings;
}

#define PARSE(...) parse_all((char *[]){__VA_ARGS__, NULL})

static void expect_defaults(struct settings settings)
{
    cr_expect_eq(settings.mode, MODE_FIX);
    cr_expect(settings.sync);
    cr_expect_eq(settings.sync_timeout, 60);
    cr_expect_eq(settings.pool, POOL_AUTO);
    cr_expect_not(settings.fast);
    cr_expect_not(settings.has_memory_limit);
    cr_expect_eq(settings.cache_limit, (size_t)256 << 20);
    cr_expect_eq(settings.log_level, 0);
    cr_expect_eq(settings.log_format, LOG_TEXT);
    cr_expect_str_eq(settings.log_destination, "stderr");
}

Test(settings, unset_or_empty_is_the_default)
{
    expect_defaults(parse_all(NULL));
    expect_defaults(PARSE("PATH=/bin", "XTFIX_MODE=", "XTFIX_POOL=  ", "XTFIX_FAST=\"\""));
    cr_expect_eq(heard.count, 0);
}

Test(settings, words_as_people_type_them)
{
    struct settings settings = PARSE("XTFIX_POOL= Owner\r", "XTFIX_LOGFORMAT='JSONL'",
                                     "XTFIX_LOGDEST_DBG=STDOUT ", "XTFIX_SYNC_TIMEOUT=2.5 s");
    cr_expect_eq(heard.count, 0);
    cr_expect_eq(settings.pool, POOL_OWNER);
    cr_expect_eq(settings.log_format, LOG_JSONL);
    cr_expect_str_eq(settings.log_destination, "stdout");
    cr_expect_eq(settings.sync_timeout, 2.5);
    cr_expect_str_eq(PARSE("XTFIX_LOGDEST_DBG=/Logs/a b=%p").log_destination, "/Logs/a b=%p");
}

Test(settings, every_spelling_of_a_switch)
{
    char *on[] = {"XTFIX_FAST=1", "XTFIX_FAST=ON", "XTFIX_FAST=True", "XTFIX_FAST=yes"};
    char *off[] = {"XTFIX_SYNC=0", "XTFIX_SYNC=off", "XTFIX_SYNC=FALSE", "XTFIX_SYNC=No"};
    for (int i = 0; i < 4; i++) {
        struct settings settings = PARSE(on[i], off[i]);
        cr_expect(settings.fast, "%s", on[i]);
        cr_expect_not(settings.sync, "%s", off[i]);
    }
    cr_expect_eq(PARSE("XTFIX_MODE=0").mode, MODE_OFF);
    cr_expect_eq(PARSE("XTFIX_LOGINFO_DBG=on").log_level, 1);
}

Test(settings, sizes)
{
    const struct {
        char *entry;
        size_t bytes;
    } cases[] = {
        {"XTFIX_MEMORY_LIMIT=0", 0},
        {"XTFIX_MEMORY_LIMIT=1000", 1000},
        {"XTFIX_MEMORY_LIMIT=7B", 7},
        {"XTFIX_MEMORY_LIMIT=4k", 4096},
        {"XTFIX_MEMORY_LIMIT=512MB", (size_t)512 << 20},
        {"XTFIX_MEMORY_LIMIT=1.5 GiB", (size_t)3 << 29},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct settings settings = PARSE(cases[i].entry);
        cr_expect(settings.has_memory_limit, "%s", cases[i].entry);
        cr_expect_eq(settings.memory_limit, cases[i].bytes, "%s", cases[i].entry);
    }
}

Test(settings, a_bad_value_gets_one_complaint_and_the_default)
{
    char *entries[] = {
        "XTFIX_MODE=fixx",        "XTFIX_SYNC=2",           "XTFIX_SYNC_TIMEOUT=-1",
        "XTFIX_SYNC_TIMEOUT=1,5", "XTFIX_SYNC_TIMEOUT=5m",  "XTFIX_POOL=none",
        "XTFIX_MEMORY_LIMIT=G",   "XTFIX_MEMORY_LIMIT=1iB", "XTFIX_MEMORY_LIMIT=99999999999T",
        "XTFIX_LOGINFO_DBG=4",    "XTFIX_LOGFORMAT=xml",
    };
    for (size_t i = 0; i < sizeof entries / sizeof entries[0]; i++) {
        expect_defaults(PARSE(entries[i]));
        cr_expect_eq(heard.count, 1, "%s", entries[i]);
        cr_expect_arr_eq(heard.last, entries[i], strcspn(entries[i], "="));
        cr_expect(strstr(heard.last, "accepted: "));
    }
}

Test(settings, an_unknown_name_gets_the_list_of_names)
{
    expect_defaults(PARSE("XTFIX_FASTT=1"));
    cr_expect_eq(heard.count, 1);
    cr_expect(strstr(heard.last, "XTFIX_FASTT is not a setting"));
    cr_expect(strstr(heard.last, "XTFIX_FAST, XTFIX_MEMORY_LIMIT"));
}

Test(settings, only_fix_mode_heeds_the_repair_settings)
{
    struct settings settings = PARSE("XTFIX_FAST=1", "XTFIX_POOL=legacy", "XTFIX_MODE=check");
    cr_expect_not(settings.fast);
    cr_expect_not(settings.sync);
    cr_expect_eq(settings.pool, POOL_AUTO);
}

Test(settings, trace_mode_logs_unless_told_otherwise)
{
    cr_expect_eq(PARSE("XTFIX_MODE=trace").log_level, 1);
    cr_expect_eq(PARSE("XTFIX_LOGINFO_DBG=0", "XTFIX_MODE=trace").log_level, 0);
    cr_expect_eq(PARSE("XTFIX_LOGINFO_DBG=3", "XTFIX_MODE=trace").log_level, 3);
}

static long from_environment(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

/* Exactly as long as its text, so that a sanitizer sees any read past the end. */
static char *random_entry(unsigned *seed)
{
    static const char *const names[] = {"MODE",        "SYNC",       "SYNC_TIMEOUT", "POOL",
                                        "FAST",        "LOGFORMAT",  "MEMORY_LIMIT", "",
                                        "LOGINFO_DBG", "LOGDEST_DBG"};
    static const char *const pieces[] = {"0",     "1",   "9999999999", ".",   " ", "\r",
                                         "\"",    "'",   "G",          "iB",  "s", "=",
                                         "check", "off", "%n",         "\xff"};
    char text[8192];
    int length = snprintf(text, sizeof text, "XTFIX_%s%s", names[rand_r(seed) % 10],
                          rand_r(seed) % 16 ? "=" : "");
    int count = rand_r(seed) % 64 ? rand_r(seed) % 5 : 3000;
    int one_piece = rand_r(seed) % 2 ? rand_r(seed) % 16 : -1;
    for (int i = 0; i < count && length < 8000; i++)
        length += snprintf(text + length, sizeof text - length, "%s",
                           pieces[one_piece >= 0 ? one_piece : rand_r(seed) % 16]);
    return strdup(text);
}

/* FUZZ_ROUNDS and FUZZ_SEED make a longer or a different run. */
Test(settings, fuzz)
{
    unsigned seed = (unsigned)from_environment("FUZZ_SEED", 1);
    long rounds = from_environment("FUZZ_ROUNDS", 20000);
    long rejected = 0;
    for (long round = 0; round < rounds; round++) {
        char *entry = random_entry(&seed);
        struct settings settings = PARSE(entry);
        bool sound = heard.count <= 1 && settings.mode <= MODE_OFF && settings.log_level >= 0 &&
                     settings.log_level <= 3 && settings.sync_timeout >= 0 &&
                     settings.sync_timeout < (double)SIZE_MAX &&
                     settings.log_destination[0] != '\0';
        bool default_kept = settings.mode == MODE_FIX && settings.sync_timeout == 60 &&
                            !settings.has_memory_limit && settings.log_level == 0;
        if (!sound || (heard.count == 1 && !default_kept))
            cr_assert_fail("round %ld: %.200s", round, entry);
        rejected += heard.count;
        free(entry);
    }
    cr_expect(rejected > 0 && rejected < rounds);
}
