base_sources = files(
  'counters.c', 'cpu_quota.c', 'cpus.c', 'fork.c', 'index.c', 'lock.c', 'map.c', 'names.c',
  'process.c', 'settings.c', 'suppressions.c', 'thread.c', 'tree.c', 'turn.c')
