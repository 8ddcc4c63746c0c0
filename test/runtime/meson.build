test('settings', executable('test_settings', 'test_settings.c', dependencies: support_dep),
  suite: 'runtime')
