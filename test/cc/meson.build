foreach name : ['dcqcn', 'hybrid']
  test(name, executable('test_' + name, 'test_' + name + '.c',
    dependencies: [cmocka_dep, internal_dep]), suite: 'cc')
endforeach
