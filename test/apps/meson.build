foreach name, link_args : {'sim_payload': [], 'sim_scenario': ['-Wl,--wrap=spw_qp_post_send']}
  test(name, executable('test_' + name, 'test_' + name + '.c', link_args: link_args,
    dependencies: [support_dep, simulator_dep]), suite: 'apps', timeout: 120)
endforeach

# For test/e2e/wireshark.sh.
executable('sprayed_frames', 'sprayed_frames.c', dependencies: internal_dep)
test('perf', executable('test_perf', 'test_perf.c', perf_logic_sources,
  include_directories: app_include, dependencies: [cmocka_dep, internal_dep]))
