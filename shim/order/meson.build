order_sources = files(
  'blocks.c', 'confirm.c', 'escapes.c', 'gather.c', 'grade.c', 'journal.c', 'judge.c', 'memory.c',
  'clock.c', 'conflicts.c', 'events.c', 'fence.c', 'fencing.c', 'follow.c', 'graphs.c',
  'graph.c', 'graph_follow.c', 'graph_hazards.c', 'graph_notes.c', 'graph_pairs.c',
  'graph_plan.c', 'graph_read.c',
  'host_waits.c', 'lanes.c', 'order.c', 'pending.c', 'suspects.c', 'wait.c')
