lib_sources += files('cc.c', 'dcqcn.c', 'hybrid.c')
