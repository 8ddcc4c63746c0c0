test('icrc', executable('test_icrc', 'test_icrc.c',
  dependencies: [cmocka_dep, internal_dep, dependency('zlib')]), timeout: 120)
