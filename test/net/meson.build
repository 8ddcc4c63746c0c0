foreach name : ['neighbour', 'netif']
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: support_dep))
endforeach
