project('xtfix', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'libdir=lib'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DXTFIX_VERSION="@0@"'.format(meson.project_version()),
  language: 'c')

project_includes = include_directories('.', 'include')
dl = cc.find_library('dl')
libm = cc.find_library('m')
threads = dependency('threads')

fs = import('fs')
cuda_root = get_option('toolkit')
if cuda_root == ''
  cuda_root = fs.is_dir('.deps/cuda') ? meson.project_source_root() / '.deps/cuda' : '/usr/local/cuda'
endif
foreach header : ['cublasXt.h', 'cusolverMg.h', 'cufftXt.h']
  if not fs.is_file(cuda_root / 'include' / header)
    error('no CUDA headers in', cuda_root, '(' + header, 'is missing): run `scripts/setup build`,',
      'or set -Dtoolkit')
  endif
endforeach
cuda_headers = declare_dependency(compile_args: ['-isystem', cuda_root / 'include'])
# Plain -L flags leave no run path behind, so one binary runs on a GPU and on the simulator.
cuda_search = ['-L' + cuda_root / 'lib64/stubs', '-L' + cuda_root / 'lib/stubs',
               '-L' + cuda_root / 'lib64', '-L' + cuda_root / 'lib']
nvidia_driver = declare_dependency(dependencies: cuda_headers, link_args: cuda_search + ['-lcuda'])
nvidia_cublas = declare_dependency(dependencies: nvidia_driver, link_args: ['-lcublas'])

# A hook runs with cold caches, where calls between files and `rep stos` for each small structure
# are a good part of its cost. The tuning allows no new instruction. Tests link the plain objects.
shim_tuning = []
shim_whole_program = []
if get_option('optimise_entries')
  shim_tuning = cc.get_supported_arguments('-mtune=icelake-server')
  if cc.get_id() == 'gcc' and cc.version().version_compare('>=12')
    # Only a plain -flto undoes -fno-lto. gcc 12 then sees dangling pointers where there are none.
    shim_whole_program = ['-flto', '-flto=auto', '-ffat-lto-objects', '-Wno-dangling-pointer']
    add_project_link_arguments('-fno-lto', language: 'c')
  endif
endif

subdir('tracer')
subdir('shim')
entries = static_library('entries', entry_sources, pic: true,
  include_directories: project_includes, dependencies: cuda_headers,
  gnu_symbol_visibility: 'hidden', c_args: shim_tuning,
  override_options: get_option('optimise_entries') ? [] : ['optimization=0', 'b_sanitize=none'])
shim = shared_library('xtfix', shim_sources, link_whole: entries,
  include_directories: project_includes, dependencies: [cuda_headers, dl, threads],
  gnu_symbol_visibility: 'hidden', c_args: shim_tuning + shim_whole_program,
  link_args: shim_link_args + shim_whole_program, link_depends: shim_exports,
  install: true)
if get_option('command')
  subdir('cli')
  executable('xtfix', cli_sources, c_args: cli_arguments, dependencies: cli_dependencies,
    include_directories: project_includes, install: true)
endif
subdir('packaging')

if get_option('tests') == 'all'
  subdir('test')
elif get_option('tests') == 'demo'
  subdir('test/support')
  subdir('test/sim')
  subdir('test/demo')
elif get_option('tests') == 'loader'
  subdir('test/loader')
endif
