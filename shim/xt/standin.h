/* Memory that stands in for the operands which a plan moves. */
#ifndef XTFIX_XT_STANDIN_H
#define XTFIX_XT_STANDIN_H

#include "shim/stage/lane.h"
#include "shim/xt/event.h"

/* What the stand-ins of one device's operands share. The legacy copies lie in one block, since
 * allocating and freeing cost more by the call than by the byte. */
struct standin_depot {
    int device;
    struct stage_lane lane;
    void *block;
    size_t size;
};

struct standin {
    enum xt_move move; /* MOVE_NONE too for an operand that shares an earlier one's stand-in */
    void *memory;
    size_t size;
    struct standin_depot *depot; /* NULL if nothing is copied */
    size_t offset;               /* MOVE_TO_LEGACY: into the depot's block */
};

struct standins {
    struct standin operands[OPERAND_COUNT];
    struct standin_depot depots[OPERAND_COUNT];
    int depot_count;
    struct xt_call call; /* the event's call, on the stand-ins */
};

/* Makes and fills the stand-ins, and touches none of the program's memory. Whatever it returns,
 * call standins_release(). */
CUresult standins_make(struct xt_event *event, struct standins *standins);

/* Copies back the elements that the routine has written, and no others. */
CUresult standins_write_back(struct xt_event *event, struct standins *standins);

void standins_release(struct standins *standins);

#endif
