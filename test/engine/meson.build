foreach topic : ['drops']
  test('engine-' + topic,
    executable(topic + '_test', topic + '_test.c', dependencies: support_dep), timeout: 300)
endforeach
