# Without -Bsymbolic a preloaded library would take over the simulator's own function addresses.
sim_link_args = ['-Wl,-Bsymbolic']

sim_driver = shared_library('cuda',
  files(
    'driver/allocation.c', 'driver/arena.c', 'driver/capture.c', 'driver/context.c',
    'driver/copy.c', 'driver/device.c', 'driver/errors.c', 'driver/event.c', 'driver/fault.c',
    'driver/figures.c', 'driver/graph.c', 'driver/handle.c', 'driver/host_work.c',
    'driver/kernel.c', 'driver/lookup.c', 'driver/memory.c', 'driver/memset.c', 'driver/module.c',
    'driver/ordered.c', 'driver/pointer.c', 'driver/pool.c', 'driver/process.c', 'driver/queue.c',
    'driver/sanitizer.c', 'driver/settings.c', 'driver/stream.c', 'driver/vmm.c'),
  soversion: '1',
  # Makes cuda.h declare every variant under its own name.
  c_args: ['-D__CUDA_API_VERSION_INTERNAL'],
  # The stream threads never end, so their code must stay mapped.
  link_args: sim_link_args + ['-Wl,-z,nodelete'],
  gnu_symbol_visibility: 'hidden',
  include_directories: project_includes,
  dependencies: [cuda_headers, threads])
