project('tiny', 'c')
python = import('python').find_installation(pure: false)
python.extension_module('_core', 'core.c', 'other.c', subdir: 'tiny', install: true)
python.install_sources('tiny/__init__.py', subdir: 'tiny')
