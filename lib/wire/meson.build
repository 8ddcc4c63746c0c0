lib_sources += files('gid.c', 'icrc.c', 'icrc_portable.c')
if host_machine.cpu_family() == 'x86_64'
  lib_sources += files('icrc_pclmul.c', 'icrc_vpclmul.c')
endif
lib_sources += files('hello.c', 'opcode.c', 'packet_build.c', 'packet_parse.c')
