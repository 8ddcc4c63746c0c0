lib_sources += files('engine.c', 'handover.c')
