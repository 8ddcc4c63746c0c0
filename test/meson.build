test_include = include_directories('.')

foreach dir : ['support', 'util', 'wire', 'port', 'net', 'cc', 'path', 'transport', 'cm', 'engine',
               'runtime', 'drivers', 'sim', 'apps', 'verbs', 'examples', 'fuzz', 'soak']
  subdir(dir)
endforeach
