# The pkg-config file and the modulefile find the prefix from their own place, so that an
# installed tree can be moved.
libdir = get_option('libdir')
modulefile_dir = get_option('datadir') / 'modulefiles/xtfix'

layout = configuration_data({'version': meson.project_version()})
foreach name : ['bindir', 'includedir', 'libdir', 'mandir']
  if fs.is_absolute(get_option(name))
    error(name, 'must lie inside the prefix')
  endif
  layout.set(name, get_option(name))
endforeach
foreach name, folder : {'pkgconfig': libdir / 'pkgconfig', 'modulefile': modulefile_dir}
  up = []
  foreach _ : folder.split('/')
    up += '..'
  endforeach
  layout.set(name + '_to_prefix', '/'.join(up))
endforeach

configure_file(input: 'xtfix.pc.in', output: 'xtfix.pc', configuration: layout,
  install_dir: libdir / 'pkgconfig')
configure_file(input: 'modulefile.lua.in', output: meson.project_version() + '.lua',
  configuration: layout, install_dir: modulefile_dir)

install_headers('../include/xtfix.h')
install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/xtfix')
