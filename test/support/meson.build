support_lib = static_library('test-support',
  'check.c', 'fabric.c', 'fabric_port.c', 'flight.c', 'side.c', 'story.c',
  include_directories: test_include, dependencies: [cmocka_dep, internal_dep])
support_dep = declare_dependency(link_with: support_lib, include_directories: test_include,
  dependencies: [cmocka_dep, internal_dep])
