unit_dependencies = [dependency('criterion'), cuda_headers, dl, threads]

foreach name : ['check_order', 'check_region', 'copies', 'decisions', 'demotion', 'gemm',
                'hazard_log', 'index', 'mangled', 'registry', 'routine_call', 'script',
                'settings', 'suppressions', 'stack', 'suspects', 'tracer', 'tree']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: shim_parts,
    include_directories: project_includes, dependencies: unit_dependencies))
endforeach
