test('tracer', executable('test_tracer', 'test_tracer.c', tracer_sources,
  include_directories: project_includes,
  dependencies: [dependency('criterion', required: false, disabler: true), threads]))
