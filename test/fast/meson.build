trial = static_library('trial', 'trial.c', dependencies: test_support)
foreach name : ['calls', 'resources', 'scarcity']
  executable(name, name + '.c', link_with: [scenario_main, trial], dependencies: test_support)
endforeach

executable('differential', 'differential.c', dependencies: test_support)
shared_library('blas_to_xt', 'blas_to_xt.c', dependencies: test_support)

paper_job = static_library('paper_job', 'paper_job.c', planner_sources, '../../shim/call/routine.c',
  include_directories: project_includes, dependencies: cuda_headers)
foreach name : ['pieces', 'schedule', 'search']
  test('fast_' + name, executable('test_' + name, 'test_' + name + '.c', link_with: paper_job,
    include_directories: project_includes,
    dependencies: [cuda_headers, libm, dependency('criterion')]))
endforeach

executable('print_cpu_quota', 'print_cpu_quota.c', '../../shim/base/cpu_quota.c',
  include_directories: project_includes)
