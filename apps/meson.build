# Each subcommand adds its files and what they link with.
app_include = include_directories('.')
app_sources = []
app_deps = []

foreach dir : ['perf', 'sim', 'run', 'stat', 'doctor']
  subdir(dir)
endforeach

spillway_exe = executable('spillway', 'main.c', 'cli.c', app_sources,
  include_directories: app_include, dependencies: [internal_dep, app_deps], install: true)
