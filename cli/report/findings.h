/* Merges the hazards, warnings and faults of all processes. */
#ifndef XTFIX_CLI_FINDINGS_H
#define XTFIX_CLI_FINDINGS_H

#include "cli/report/summary.h"

/* Takes any record, and passes over those that hold no finding. */
void findings_add(struct summary *summary, struct process *process, const struct record *record);
void findings_sort(struct summary *summary);
void findings_clear(struct summary *summary);

#endif
