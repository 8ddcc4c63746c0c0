app_sources += files('device.c', 'doctor.c', 'echo.c', 'host.c', 'peer.c')
