test_support_library = static_library('test_support',
  'buffer.c', 'check.c', 'device.c', 'gate.c', 'product.c', 'reference.c', 'routine.c',
  'simulator.c', 'worker.c',
  include_directories: project_includes,
  dependencies: cuda_headers)

test_support = declare_dependency(
  link_with: test_support_library,
  include_directories: project_includes,
  dependencies: [nvidia_cublas, threads, dl, libm])
