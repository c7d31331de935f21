/* The examination of this machine. */
#ifndef XTFIX_CLI_DOCTOR_EXAM_H
#define XTFIX_CLI_DOCTOR_EXAM_H

#include "cli/doctor/jobs.h"
#include "cli/doctor/probes.h"

enum {
    CUBLAS_VERSION_COUNT = 3
};

/* Indexes of jobs. A fault has two: without the library, then with it. */
enum {
    JOB_DRIVER,
    JOB_CUBLAS,
    JOB_ROUTES = JOB_CUBLAS + CUBLAS_VERSION_COUNT,
    JOB_FAULTS = JOB_ROUTES + ROUTE_SETTING_COUNT,
    JOB_COUNT = JOB_FAULTS + 2 * FAULT_COUNT,
};

enum verdict {
    VERDICT_NOT_SEEN,
    VERDICT_CURED,
    VERDICT_NOT_CURED,
    VERDICT_SKIPPED,
    VERDICT_INCONCLUSIVE,
    VERDICT_COUNT,
};

struct exam {
    struct job_rules rules;
    const char *chosen_cublas; /* NULL for the newest that the loader finds */

    struct job jobs[JOB_COUNT];
    int device_count;
    const struct job *cublas; /* the one under test */
    char *obstacle;           /* why no fault could be tried, or NULL */
    enum verdict verdicts[FAULT_COUNT];
    int totals[VERDICT_COUNT];
};

void exam_run(struct exam *exam);
void exam_release(struct exam *exam);
int exam_status(const struct exam *exam);

void exam_print_text(const struct exam *exam);
void exam_print_json(const struct exam *exam);

#endif
