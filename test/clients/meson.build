tiny_blas = shared_library('tiny_blas', 'tiny_blas.c', include_directories: project_includes)
executable('blas_client', 'blas_client.c', link_with: tiny_blas, dependencies: test_support)

# The header packages that stand in for a toolkit do not have both runtimes.
fs = import('fs')
foreach flavour : [['shared', 'libcudart.so', ['-lcudart']],
                   ['static', 'libcudart_static.a', ['-lcudart_static', '-lrt']]]
  if fs.exists(cuda_root / 'lib64' / flavour[1]) or fs.exists(cuda_root / 'lib' / flavour[1])
    executable('cudart_' + flavour[0], 'cudart_client.c', link_with: scenario_main,
      link_args: flavour[2], dependencies: test_support)
  endif
endforeach
