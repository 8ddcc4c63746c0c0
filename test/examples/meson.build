test('draft', executable('test_draft', 'test_draft.c', '../../examples/filecopy/draft.c',
  include_directories: '../../examples/filecopy', dependencies: cmocka_dep))
