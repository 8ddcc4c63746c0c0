lib_sources += files('impair.c', 'ipc.c', 'loopback.c', 'pcap.c', 'txq.c', 'wrapper.c')
lib_deps += dependency('libpcap')
