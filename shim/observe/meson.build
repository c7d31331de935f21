observe_sources = files('arguments.c', 'calls.c', 'crossing.c', 'describe.c', 'driver_log.c',
  'fault.c', 'glue.c', 'kernel.c', 'memory.c', 'names.c', 'origin.c', 'sighting.c', 'start.c',
  'summary.c', 'warning.c', 'xt_messages.c', 'xt_notices.c', 'xt_records.c')
