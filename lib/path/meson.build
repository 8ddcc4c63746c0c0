lib_sources += files('path.c')
