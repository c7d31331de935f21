unwind_sources = files('frame_rule.c', 'unwind.c')
script_sources = files(
  'julia.c', 'python.c', 'python_code.c', 'python_layout.c', 'script.c', 'key_cache.c',
  'script_frames.c', 'script_runtime.c')

stack_sources = unwind_sources + script_sources + files(
  'origin.c', 'passthrough.c', 'site.c', 'stack.c', 'trails.c')
