#include "cli/report/findings.h"

#include <stdlib.h>
#include <string.h>

/* What one process has contributed to a finding. A trace gives running totals, not increments. */
struct tally {
    struct finding *finding;
    uint64_t count;
};

/* The process's one tally of the finding whose key is in the summary's builder. */
static struct tally *tally_obtain(struct summary *summary, struct map *findings,
                                  const struct process *process, const struct json *fields)
{
    struct finding *finding = map_obtain(findings, key_take(&summary->key), sizeof *finding, NULL);
    if (!finding->sample) {
        finding->sample = json_copy(fields);
        finding->first_process = process;
    }
    struct process_summary *totals = process->state;
    uintptr_t identity = (uintptr_t)finding;
    struct tally *tally = map_obtain(&totals->tallies, MAP_KEY(identity), sizeof *tally, NULL);
    finding->process_count += !tally->finding;
    tally->finding = finding;
    return tally;
}

/* Returns by how much the total grew. */
static uint64_t tally_raise(struct tally *tally, const struct json *fields)
{
    int64_t stated = json_integer(fields, "count", 1);
    uint64_t total = stated > 1 ? (uint64_t)stated : 1;
    uint64_t growth = total > tally->count ? total - tally->count : 0;
    tally->count += growth;
    tally->finding->count += growth;
    return growth;
}

static void add_sites_to_key(struct key_builder *key, const struct json *fields)
{
    /* Nodes may keep one program in different folders. */
    JSON_FOREACH (site, fields, "stack") {
        key_add_text(key, basename(json_text(site, "module")));
        key_add_text(key, json_text(site, "offset"));
    }
}

static void add_hazard(struct summary *summary, struct process *process, const struct json *fields,
                       bool is_described)
{
    struct process_summary *totals = process->state;
    int64_t id = json_integer(fields, "id", -1);
    struct tally *tally = map_find(&totals->hazards_by_id, MAP_KEY(id));
    if (is_described) {
        key_add_text(&summary->key, json_text(fields, "kind"));
        key_add_text(&summary->key, json_text(fields, "fn"));
        key_add_text(&summary->key, json_text(fields, "operand"));
        key_add_number(&summary->key, json_flag(fields, "certain"));
        add_sites_to_key(&summary->key, fields);
        tally = map_obtain(&totals->hazards_by_id, MAP_KEY(id), sizeof *tally, NULL);
        *tally = *tally_obtain(summary, &summary->hazards, process, fields);
    }
    if (!tally)
        return;
    uint64_t growth = tally_raise(tally, fields);
    if (json_flag(tally->finding->sample, "certain"))
        totals->certain_hazards += growth;
}

static void add_warning(struct summary *summary, struct process *process, const struct json *fields)
{
    key_add_text(&summary->key, json_text(fields, "kind"));
    key_add_text(&summary->key, json_text(fields, "message"));
    tally_raise(tally_obtain(summary, &summary->warnings, process, fields), fields);
}

static void add_fault(struct summary *summary, struct process *process, const struct json *fields)
{
    key_add_text(&summary->key, json_text(fields, "status"));
    key_add_text(&summary->key, json_text(fields, "fn"));
    JSON_FOREACH (launch, fields, "launches")
        key_add_text(&summary->key, json_text(launch, "kernel"));
    tally_obtain(summary, &summary->faults, process, fields)->finding->count++;
}

void findings_add(struct summary *summary, struct process *process, const struct record *record)
{
    if (strcmp(record->type, "hazard") == 0) {
        add_hazard(summary, process, record->fields, true);
    } else if (strcmp(record->type, "hazard_count") == 0) {
        add_hazard(summary, process, record->fields, false);
    } else if (strcmp(record->type, "warning") == 0) {
        add_warning(summary, process, record->fields);
    } else if (strcmp(record->type, "fault") == 0) {
        add_fault(summary, process, record->fields);
    } else if (strcmp(record->type, "summary") == 0) {
        JSON_FOREACH (warning, record->fields, "warnings")
            add_warning(summary, process, warning);
    }
}

static int gravest_first(const void *left, const void *right)
{
    const struct finding *first = left;
    const struct finding *second = right;
    int certainty = json_flag(second->sample, "certain") - json_flag(first->sample, "certain");
    return certainty ? certainty : (first->count < second->count) - (first->count > second->count);
}

void findings_sort(struct summary *summary)
{
    map_sort(&summary->hazards, gravest_first);
    map_sort(&summary->warnings, gravest_first);
}

static void release_finding(void *value)
{
    free(((struct finding *)value)->sample);
}

void findings_clear(struct summary *summary)
{
    map_clear(&summary->hazards, release_finding);
    map_clear(&summary->warnings, release_finding);
    map_clear(&summary->faults, release_finding);
}
