lib_sources += files('txq.c')
