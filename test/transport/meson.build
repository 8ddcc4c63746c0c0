foreach topic : ['congestion', 'errors', 'hello', 'order', 'receive', 'recovery', 'states',
                 'unreliable', 'verbs']
  test('transport-' + topic,
    executable(topic + '_test', topic + '_test.c', dependencies: support_dep), timeout: 300)
endforeach

test('transport-random',
  executable('random_test', 'random_test.c',
    'model/stream.c', 'model/oracle.c', 'model/schedule.c', 'model/script.c',
    dependencies: support_dep),
  timeout: 600)
