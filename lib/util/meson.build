lib_sources += files('error.c', 'id_table.c', 'pool.c', 'timer.c')
lib_sources += files('ini_file.c', 'units.c', 'words.c')
lib_deps += dependency('inih')
