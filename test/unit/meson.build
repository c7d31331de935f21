unit_dependencies = [dependency('criterion'), cuda_headers, dl, threads]

foreach name, flags : {'with_tables': [], 'without_tables': ['-fno-asynchronous-unwind-tables']}
  shared_library('relay_' + name, '../loader/unwinding_plugin.c',
    c_args: ['-DFRAME_BYTES=256', flags], override_options: ['b_sanitize=none'])
endforeach

foreach name : ['check_order', 'check_region', 'copies', 'decisions', 'demotion', 'gemm',
                'hazard_log', 'host_copy', 'index', 'mangled', 'registry', 'routine_call',
                'script', 'settings', 'suppressions', 'stack', 'suspects', 'tracer', 'tree']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: shim_parts,
    include_directories: project_includes, dependencies: unit_dependencies),
    env: {'LD_LIBRARY_PATH': meson.current_build_dir()})
endforeach
