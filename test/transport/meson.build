foreach topic : ['congestion', 'errors', 'hello', 'order', 'receive', 'recovery', 'states',
                 'unreliable', 'verbs']
  test('transport-' + topic,
    executable('test_' + topic, 'test_' + topic + '.c', dependencies: support_dep), timeout: 300)
endforeach

test('transport-random',
  executable('test_random', 'test_random.c',
    'model/age.c', 'model/oracle.c', 'model/schedule.c', 'model/script.c', 'model/stream.c',
    dependencies: support_dep),
  timeout: 600)
