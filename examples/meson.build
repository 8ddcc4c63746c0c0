executable('first_write', 'first_write.c', dependencies: spillway_dep)

executable('allreduce', 'allreduce/main.c', 'allreduce/ring.c', dependencies: spillway_dep)

executable('filecopy', 'filecopy/draft.c', 'filecopy/link.c', 'filecopy/main.c',
  'filecopy/receive.c', 'filecopy/send.c', dependencies: [spillway_dep, dependency('threads')])
