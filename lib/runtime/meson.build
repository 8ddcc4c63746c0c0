lib_sources += files('args.c', 'budget.c', 'channel.c', 'clock.c', 'completion.c', 'config.c',
  'conn.c', 'conn_events.c',
  'counters.c', 'device.c', 'helper.c', 'idle.c', 'log.c', 'manual.c', 'memory.c', 'monitor.c',
  'placement.c', 'ports.c', 'progress.c', 'qp.c', 'qp_address.c', 'qp_state.c', 'settings.c',
  'srq.c', 'system.c', 'worker.c')
lib_sources += files('figures.c', 'path_sample.c', 'stat_socket.c', 'telemetry.c')

lib_sources += configure_file(output: 'version.h',
  configuration: { 'SPILLWAY_VERSION': '"@0@"'.format(meson.project_version()) })
