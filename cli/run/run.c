#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/common/message.h"
#include "cli/common/options.h"
#include "cli/common/status.h"
#include "cli/launch/library.h"
#include "cli/launch/program.h"
#include "cli/nvblas/setup.h"
#include "cli/run/check.h"
#include "cli/run/child.h"
#include "cli/symbols/debug_files.h"
#include "shim/base/settings.h"

static const char help[] =
    "Usage: xtfix run [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
    "Runs PROGRAM with libxtfix.so added to LD_PRELOAD.\n"
    "\n"
    "      --check                 change nothing, list the hazards, and fail if one is certain\n"
    "      --nvblas[=CPU_BLAS]     send large BLAS calls through NVBLAS to the fast path\n"
    "      --library FILE          the libxtfix.so to use, if not the one that came with xtfix\n"
    "  -h, --help                  print this help\n"
    "\n"
    "With --check:\n"
    "      --possible              list the possible hazards too\n"
    "      --all-frames            list the frames of runtimes and installed packages too\n"
    "      --debug-dir DIR         " DEBUG_DIR_HELP "\n"
    "      --report FILE           write the findings to FILE, and leave standard output alone\n"
    "      --report-format FORMAT  text, json or sarif; by default FILE's extension tells\n"
    "      --write-suppressions FILE  add a rule for each hazard to FILE\n"
    "      --error-exitcode N      the status for a certain hazard (121); 0 does not fail\n"
    "      --allow-no-calls        pass a program in which there was nothing to check\n"
    "      --keep FOLDER           keep the traces, in a new folder in FOLDER\n"
    "\n"
    "Settings, default first. Each overrides its XTFIX_ variable.\n"
    "      --mode MODE             fix, check, trace or off\n"
    "      --scope SCOPE           xt, or all: every launch, copy, allocation and free\n"
    "      --all                   the same as --scope all\n"
    "      --sync[=WHAT]           on, off or operands: which GPU work an Xt call waits for\n"
    "      --sync-timeout SECONDS  give up waiting after this long (60); 0 never does\n"
    "      --pool STEP             auto, convert, owner, host, grant or legacy\n"
    "      --fast[=on|off]         run Xt calls on the fast path (off)\n"
    "      --memory-limit SIZE     extra memory a call may take on a device (half of the free)\n"
    "      --cache-limit SIZE      memory that the fast path keeps on a device between calls "
    "(256M)\n"
    "      --suppressions FILE     rules for the hazards that are accepted\n"
    "      --on-hazard ACTION      log, or trap: raise SIGTRAP at a certain hazard\n"
    "      --log-level LEVEL       0 warnings, 1 Xt calls, 2 memory and streams, 3 every call\n"
    "      --log-dest WHERE        stderr, stdout, or a path with %p, %h or %q{VARIABLE}\n"
    "      --log-format FORMAT     text or jsonl\n"
    "      --log-filter NAMES      log only these functions and classes, as in "
    "xt,cuMem*,-cuMemFree\n"
    "      --recorder PATH         keep a flight recording of each process; % codes as above\n"
    "      --recorder-size SIZE    of each recording (4M); 0 keeps the totals alone\n"
    "\n"
    "Exit status: the program's; 125 if xtfix itself fails, 126 if the program cannot be run, 127\n"
    "if it is not found. With --check: 121 for a certain hazard; if the program succeeded, 125\n"
    "when the check is incomplete and 122 when no Xt call (with --all: no CUDA call) was seen.\n";

enum flag_scope {
    ANY_MODE,
    NAMES_RULES,
    FIX_ONLY,
    NEEDS_HAZARDS,
    NOT_WITH_CHECK, /* --check sets it */
};

static const struct setting_flag {
    const char *name;
    const char *variable;
    int argument;
    enum flag_scope scope;
} setting_flags[] = {
    {"mode", "XTFIX_MODE", required_argument, NOT_WITH_CHECK},
    {"scope", "XTFIX_SCOPE", required_argument, ANY_MODE},
    {"sync", "XTFIX_SYNC", optional_argument, FIX_ONLY},
    {"sync-timeout", "XTFIX_SYNC_TIMEOUT", required_argument, FIX_ONLY},
    {"pool", "XTFIX_POOL", required_argument, FIX_ONLY},
    {"fast", "XTFIX_FAST", optional_argument, FIX_ONLY},
    {"memory-limit", "XTFIX_MEMORY_LIMIT", required_argument, FIX_ONLY},
    {"cache-limit", "XTFIX_CACHE_LIMIT", required_argument, FIX_ONLY},
    {"suppressions", "XTFIX_SUPPRESSIONS", required_argument, NAMES_RULES},
    {"on-hazard", "XTFIX_ON_HAZARD", required_argument, NEEDS_HAZARDS},
    {"log-level", "XTFIX_LOGINFO_DBG", required_argument, ANY_MODE},
    {"log-dest", "XTFIX_LOGDEST_DBG", required_argument, NOT_WITH_CHECK},
    {"log-format", "XTFIX_LOGFORMAT", required_argument, NOT_WITH_CHECK},
    {"log-filter", "XTFIX_LOGFILTER", required_argument, NOT_WITH_CHECK},
    {"recorder", "XTFIX_RECORDER", required_argument, ANY_MODE},
    {"recorder-size", "XTFIX_RECORDER_SIZE", required_argument, ANY_MODE},
};

enum {
    SETTING_COUNT = COUNT_OF(setting_flags),
    OPTION_CHECK = OPTION_FIRST + SETTING_COUNT,
    OPTION_ALL,
    OPTION_LIBRARY,
    OPTION_NVBLAS,
    /* These go with --check. */
    OPTION_KEEP,
    OPTION_POSSIBLE,
    OPTION_ALL_FRAMES,
    OPTION_DEBUG_DIR,
    OPTION_REPORT,
    OPTION_REPORT_FORMAT,
    OPTION_WRITE_SUPPRESSIONS,
    OPTION_ERROR_EXITCODE,
    OPTION_ALLOW_NO_CALLS,
};

enum {
    MAX_EXIT_STATUS = 255
};

/* In the order of their values. */
static const struct option other_flags[] = {
    {"check", no_argument, NULL, OPTION_CHECK},
    {"all", no_argument, NULL, OPTION_ALL},
    {"library", required_argument, NULL, OPTION_LIBRARY},
    {"nvblas", optional_argument, NULL, OPTION_NVBLAS},
    {"keep", required_argument, NULL, OPTION_KEEP},
    {"possible", no_argument, NULL, OPTION_POSSIBLE},
    {"all-frames", no_argument, NULL, OPTION_ALL_FRAMES},
    {"debug-dir", required_argument, NULL, OPTION_DEBUG_DIR},
    {"report", required_argument, NULL, OPTION_REPORT},
    {"report-format", required_argument, NULL, OPTION_REPORT_FORMAT},
    {"write-suppressions", required_argument, NULL, OPTION_WRITE_SUPPRESSIONS},
    {"error-exitcode", required_argument, NULL, OPTION_ERROR_EXITCODE},
    {"allow-no-calls", no_argument, NULL, OPTION_ALLOW_NO_CALLS},
    OPTION_HELP,
    {0},
};

struct request {
    bool check;
    struct check_options checking;
    const char *library;
    bool nvblas;
    const char *cpu_blas;
    bool given[SETTING_COUNT];
    char **command;
};

static void reject_value(const char *message, void *flag)
{
    message_die_usage("--%s: %s", ((const struct setting_flag *)flag)->name, message);
}

static void apply_setting(const struct setting_flag *flag, const char *value)
{
    char *entry = must_format("%s=%s", flag->variable, value);
    struct settings parsed;
    settings_parse((char *[]){entry, NULL}, &parsed, reject_value, (void *)flag);
    free(entry);
    setenv(flag->variable, value, 1);
}

/* In "--fast off -- ./app" the word is a value, but in "--fast true" it is the program. */
static const char *value_of_switch(int argc, char **argv)
{
    static const char *const words[] = {"on",   "off",   "operands", "1", "0",
                                        "true", "false", "yes",      "no"};
    bool has_separator = false;
    for (int i = optind + 1; i < argc; i++)
        has_separator |= strcmp(argv[i], "--") == 0;
    for (size_t i = 0; optind + 1 < argc && i < COUNT_OF(words); i++) {
        bool names_no_program = i < 5;
        if (strcasecmp(argv[optind], words[i]) == 0 && (has_separator || names_no_program))
            return argv[optind++];
    }
    return "on";
}

/* Without the "=", the library would be run as the program. */
static const char *value_of_nvblas(const char *next_word)
{
    if (optarg && !*optarg)
        message_die_usage("--nvblas= needs the name of a BLAS library");
    if (!optarg && next_word && fnmatch("lib*.so*", basename(next_word), 0) == 0)
        message_die_usage("write --nvblas=%s, with no space", next_word);
    return optarg;
}

static void apply_check_option(int option, struct check_options *checking)
{
    switch (option) {
    case OPTION_KEEP:
        checking->keep_in = optarg;
        break;
    case OPTION_POSSIBLE:
        checking->text.possible = true;
        break;
    case OPTION_ALL_FRAMES:
        checking->text.all_frames = true;
        break;
    case OPTION_DEBUG_DIR:
        debug_files_add_folder(optarg);
        break;
    case OPTION_REPORT:
        checking->report.path = optarg;
        break;
    case OPTION_REPORT_FORMAT:
        checking->report.format = report_format_named(optarg);
        break;
    case OPTION_WRITE_SUPPRESSIONS:
        checking->baseline = optarg;
        break;
    case OPTION_ERROR_EXITCODE:
        checking->hazard_status = options_integer("--error-exitcode", optarg, 0, MAX_EXIT_STATUS);
        break;
    default:
        checking->allows_no_calls = true;
    }
}

static struct request parse_request(int argc, char **argv)
{
    struct option options[SETTING_COUNT + COUNT_OF(other_flags)];
    memcpy(options + SETTING_COUNT, other_flags, sizeof other_flags);
    for (int i = 0; i < SETTING_COUNT; i++)
        options[i] = (struct option){setting_flags[i].name, setting_flags[i].argument, NULL,
                                     OPTION_FIRST + i};
    const struct option_set set = {options, help, .stop_at_operand = true};

    struct request request = {.checking.hazard_status = STATUS_RUN_HAZARD};
    int check_option = 0;
    for (int option; (option = options_next(argc, argv, &set)) != -1;) {
        if (option == OPTION_CHECK) {
            request.check = true;
        } else if (option == OPTION_ALL) {
            setenv("XTFIX_SCOPE", "all", 1);
        } else if (option >= OPTION_KEEP) {
            check_option = option;
            apply_check_option(option, &request.checking);
        } else if (option == OPTION_LIBRARY) {
            request.library = optarg;
        } else if (option == OPTION_NVBLAS) {
            request.nvblas = true;
            request.cpu_blas = value_of_nvblas(argv[optind]);
        } else {
            request.given[option - OPTION_FIRST] = true;
            apply_setting(&setting_flags[option - OPTION_FIRST],
                          optarg ? optarg : value_of_switch(argc, argv));
        }
    }
    if (optind == argc)
        message_die_usage("name a program to run");
    if (check_option && !request.check)
        message_die_usage("--%s goes with --check%s", other_flags[check_option - OPTION_CHECK].name,
                          check_option == OPTION_KEEP ? "; otherwise use --log-dest" : "");
    if (request.checking.report.format && !request.checking.report.path)
        request.checking.report.path = "-";
    request.command = argv + optind;
    return request;
}

/* Absolute, because the program may change its folder. */
static void pass_suppressions_on(const char *path)
{
    char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    if (!folder)
        return;
    char *absolute = must_format("%s/%s", folder, path);
    setenv("XTFIX_SUPPRESSIONS", absolute, 1);
    free(absolute);
    free(folder);
}

/* A check reads them itself. */
static void validate_suppressions(const char *path)
{
    struct rules rules;
    rules_open(&rules, path);
    rules_clear(&rules);
}

static void reconcile_settings(struct request *request)
{
    if (request->check)
        setenv("XTFIX_MODE", "check", 1);
    static struct settings settings;
    settings_parse(environ, &settings, NULL, NULL);
    request->checking.scope_all = settings.scope_all;
    if (*settings.suppressions) {
        request->checking.suppressions = settings.suppressions;
        pass_suppressions_on(settings.suppressions);
    }
    /* Level 1 records each call as it begins, so a crash loses none. */
    if (request->check && settings.log_level == 0)
        setenv("XTFIX_LOGINFO_DBG", "1", 1);

    bool finds_hazards =
        settings.mode == MODE_CHECK || (settings.mode == MODE_FIX && settings.scope_all);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting_flag *flag = &setting_flags[i];
        if (request->given[i] && !finds_hazards &&
            (flag->scope == NEEDS_HAZARDS || flag->scope == NAMES_RULES))
            message_warn("--%s has no effect in mode %s, which looks for no hazards; add --check "
                         "or --mode check",
                         flag->name, settings_mode_name(settings.mode));
        if (request->given[i] && flag->scope == NOT_WITH_CHECK && request->check)
            message_die_usage("--check chooses the mode and the log, so it excludes --%s; "
                              "--keep FOLDER keeps its traces",
                              flag->name);
        if (request->given[i] && flag->scope == NAMES_RULES && *settings.suppressions &&
            !request->check)
            validate_suppressions(settings.suppressions);
        if (request->given[i] && flag->scope == FIX_ONLY && settings.mode != MODE_FIX)
            message_warn("--%s has no effect in mode %s", flag->name,
                         settings_mode_name(settings.mode));
    }
}

static void turn_on_fast_path_unless_given(const struct request *request)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(setting_flags[i].name, "fast") == 0 && !request->given[i])
            apply_setting(&setting_flags[i], "on");
    }
}

int run_main(int argc, char **argv)
{
    struct request request = parse_request(argc, argv);
    reconcile_settings(&request);
    char *library = library_find(request.library);
    struct program program;
    program_inspect(request.command[0], ELF_HEADERS, &program);
    if (program.obstacle)
        message_warn("%s is not protected: it %s", program.path, program.obstacle->cause);
    /* A program that is missing gets the usual error, below. */
    if (request.nvblas && access(program.path, F_OK) == 0 &&
        nvblas_set_up(&program, request.cpu_blas, library))
        turn_on_fast_path_unless_given(&request);
    library_preload(library);
    free(library);
    if (request.check)
        return check_command(request.command, &request.checking);
    child_become(request.command);
}
