dpdk_dep = dependency('libdpdk', version: '>= 22.11')
xdp_deps = [dependency('libbpf', version: '>= 0.7'), dependency('libxdp')]

# A library of its own, so that DPDK's -march and -include flags reach no other file.
lib_parts += static_library('spillway-ethdev',
  files('af_packet.c', 'af_xdp.c', 'burst.c', 'eal.c', 'ethdev.c', 'flow.c', 'kernel.c', 'memif.c',
        'memif_relay.c', 'nic.c', 'setup.c', 'telemetry.c', 'xdp_filter.c'),
  c_args: ['-DALLOW_EXPERIMENTAL_API', '-DRTE_USE_C11_MEM_MODEL='],
  include_directories: lib_include, dependencies: [dpdk_dep, xdp_deps],
  gnu_symbol_visibility: 'hidden', pic: true)
lib_deps += [dpdk_dep.partial_dependency(link_args: true), xdp_deps]
