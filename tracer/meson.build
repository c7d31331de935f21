tracer_sources = files('destination.c', 'launches.c', 'record.c', 'sink.c', 'site.c', 'text.c',
  'tracer.c')
