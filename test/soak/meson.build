executable('peer', 'peer.c', dependencies: internal_dep)
