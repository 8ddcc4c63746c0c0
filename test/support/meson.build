# The checks stand alone for programs that link the simulator, whose fabric has the same names.
check_dep = declare_dependency(include_directories: test_include,
  dependencies: [cmocka_dep, internal_dep],
  link_with: static_library('test-check', 'check.c',
    include_directories: test_include, dependencies: [cmocka_dep, internal_dep]))

support_dep = declare_dependency(dependencies: check_dep,
  link_with: static_library('test-support',
    'fabric.c', 'fabric_port.c', 'flight.c', 'side.c', 'story.c', dependencies: check_dep))
