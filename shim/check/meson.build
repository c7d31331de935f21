# The model of order calls nothing outside itself but shim/routine, so unit tests can link it.
check_model_sources = files(
  'conflicts.c', 'graphs.c', 'lanes.c', 'map.c', 'order.c', 'pending.c', 'region.c')

check_sources = check_model_sources + files(
  'blas.c', 'explain.c', 'follow.c', 'hazards.c', 'kernels.c', 'origin.c', 'report.c',
  'switches.c', 'transfers.c', 'waits.c')
