test('wrappers', executable('test_wrappers', 'test_wrappers.c',
  dependencies: [cmocka_dep, internal_dep]), timeout: 120)
