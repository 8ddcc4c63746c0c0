verbs_sources += files('address.c', 'connect.c', 'endpoint.c', 'event.c', 'exit.c', 'host.c', 'id.c', 'news.c',
  'qp.c')
