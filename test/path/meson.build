test('path', executable('test_path', 'test_path.c', dependencies: [cmocka_dep, internal_dep]),
  suite: 'path')
