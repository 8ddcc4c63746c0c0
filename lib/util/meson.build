lib_sources += files('error.c', 'pool.c', 'timer.c')
