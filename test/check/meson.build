executable('races', 'races.c', 'verdict.c', 'waits.c', 'works.c',
  link_with: scenario_main, dependencies: test_support)
executable('mistakes', 'mistakes.c', 'verdict.c',
  link_with: scenario_main, dependencies: test_support)

test('check', executable('test_check',
  '../unit/test_check_order.c', '../unit/test_check_region.c', check_model_sources,
  decision_sources,
  include_directories: project_includes,
  dependencies: [dependency('criterion', required: false, disabler: true), cuda_headers, threads, libm]))
