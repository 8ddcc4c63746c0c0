lib_sources += files('ipc.c', 'txq.c')
