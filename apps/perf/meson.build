app_sources += files('bandwidth.c', 'bare.c', 'ceiling.c', 'control.c', 'control_socket.c',
  'histogram.c', 'job.c', 'latency.c', 'pair.c', 'perf.c', 'plan.c', 'rdma.c', 'report.c',
  'session.c', 'traffic.c', 'watch.c', 'workset.c')
app_deps += dependency('jansson')
