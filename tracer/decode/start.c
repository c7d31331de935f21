/* Sets the tracer up from the settings, and introduces the process to it. */
#include "shim/base/settings.h"
#include "shim/call/kernel.h"
#include "shim/check/tally.h"
#include "tracer/decode/fault.h"
#include "tracer/decode/observe.h"
#include "tracer/decode/summary.h"
#include "tracer/output/recorder.h"
#include "tracer/output/sink.h"
#include "tracer/output/tracer.h"
#include "tracer/output/warning.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
    COMMAND_MAX = 1024
};

static void add_command(struct trace_record *record)
{
    char command[COMMAND_MAX];
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    ssize_t length = read(file, command, sizeof command);
    close(file);
    if (length <= 0)
        return;
    for (ssize_t i = 0; i < length; i++) {
        if (command[i] == '\0')
            command[i] = ' ';
    }
    command[length - 1] = '\0';
    trace_record_string(record, "command", command);
}

static void add_rank(struct trace_record *record)
{
    static const char variables[][24] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                         "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        char *end = NULL;
        long rank = value ? strtol(value, &end, 10) : -1;
        if (rank >= 0 && end != value && *end == '\0') {
            trace_record_int(record, "rank", rank);
            return;
        }
    }
}

static const char *first_set(const char (*variables)[24], size_t count, size_t *index)
{
    for (*index = 0; *index < count; ++*index) {
        const char *value = getenv(variables[*index]);
        if (value && *value && strlen(value) <= NAME_MAX)
            return value;
    }
    return NULL;
}

/* Slurm comes first, since it can set PBS's variable too. A look-up of the user's name might go to
 * the network, so that is left to the environment. */
static void add_job(struct trace_record *record)
{
    static const char ids[][24] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};
    static const char schedulers[][8] = {"slurm", "pbs", "lsf"};
    static const char users[][24] = {"SLURM_JOB_USER", "USER", "LOGNAME"};
    size_t index;
    const char *id = first_set(ids, sizeof ids / sizeof *ids, &index);
    trace_record_string(record, "scheduler", id ? schedulers[index] : NULL);
    trace_record_string(record, "job", id);
    if (!record->json)
        return;
    trace_record_uint(record, "uid", getuid());
    trace_record_string(record, "user", first_set(users, sizeof users / sizeof *users, &index));
}

static void add_settings(struct trace_record *record)
{
    trace_record_open_object(record, "settings");
    trace_record_bool(record, "sync", shim_settings.sync);
    if (shim_settings.sync_operands)
        trace_record_bool(record, "sync_operands", true);
    if (shim_settings.scope_all)
        trace_record_string(record, "scope", "all");
    trace_record_real(record, "sync_timeout", shim_settings.sync_timeout);
    trace_record_string(record, "pool", settings_pool_name(shim_settings.pool));
    trace_record_bool(record, "fast", shim_settings.fast);
    if (shim_settings.has_memory_limit)
        trace_record_uint(record, "memory_limit", shim_settings.memory_limit);
    if (shim_settings.cache_limit != DEFAULT_CACHE_LIMIT)
        trace_record_uint(record, "cache_limit", shim_settings.cache_limit);
    if (shim_settings.log_filter[0])
        trace_record_string(record, "filter", shim_settings.log_filter);
    trace_record_close(record);
}

static void introduce(struct trace_record *record)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    trace_record_line(record, "I! xtfix: tracing a process:");
    trace_record_string(record, "xtfix", XTFIX_VERSION);
    trace_record_string(record, "host", host);
    trace_record_int(record, "ppid", getppid());
    add_command(record);
    add_rank(record);
    add_job(record);
    trace_record_string(record, "mode", settings_mode_name(shim_settings.mode));
    trace_record_int(record, "level", shim_settings.log_level);
    add_settings(record);
}

static bool is_vital(const char *type)
{
    return strcmp(type, "warning") == 0 || strcmp(type, "hazard") == 0;
}

static void complain(const char *message)
{
    if (trace_sink_has_failed())
        tally_note_failed_log(message);
    warning_printf("log", "%s", message);
}

void observe_start(void)
{
    static struct trace_config config;
    bool json = shim_settings.log_format == LOG_JSONL;
    config = (struct trace_config){
        .json = json,
        .destination = shim_settings.log_destination,
        .destination_variable = "XTFIX_LOGDEST_DBG",
        .privileged = getauxval(AT_SECURE) != 0,
        .folder_is_lent = getenv(TALLY_VARIABLE) != NULL,
        .introduce = json || shim_settings.log_level > 0 ? introduce : NULL,
        .is_vital = is_vital,
        .complain = complain,
    };
    tracer_start(&config);

    static struct recorder_config recording;
    recording = (struct recorder_config){shim_settings.recorder, shim_settings.recorder_size,
                                         config.privileged, introduce};
    if (settings_records(&shim_settings))
        recorder_configure(&recording);
}
