lib_sources += files('claim.c', 'inbound.c', 'local.c', 'outbound.c', 'streaming.c')
