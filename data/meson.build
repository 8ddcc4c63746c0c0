datadir = get_option('datadir')

install_man('man/spillway.1', 'man/spillway.7')
foreach command : ['doctor', 'perf', 'run', 'sim', 'stat']
  install_man('man/spillway-' + command + '.1')
endforeach

install_data('completion/spillway.bash', rename: 'spillway',
  install_dir: datadir / 'bash-completion/completions')
install_data('completion/_spillway', install_dir: datadir / 'zsh/site-functions')
install_data('wireshark/spillway.lua', install_dir: datadir / 'spillway')
install_subdir('../scenarios', install_dir: datadir / 'spillway')
