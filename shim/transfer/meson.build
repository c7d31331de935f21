transfer_sources = files(
  'bounce_buffers.c', 'budget.c', 'buffer.c', 'copiers.c', 'copy.c', 'copy_stream.c',
  'demotion.c', 'host_copy.c', 'route_pattern.c')
