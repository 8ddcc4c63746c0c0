test('fabric', executable('test_fabric', 'test_fabric.c', dependencies: [cmocka_dep, sim_dep]),
  suite: 'sim')
