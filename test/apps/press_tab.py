# SPDX-License-Identifier: BSD-3-Clause
"""Types into a real shell, presses tab, and checks the line that results.

Usage, from the project's root: press_tab.py bash|zsh [TYPED EXPECTED]...
"""
import os
import pty
import re
import signal
import sys

SHELLS = {
    "bash": (["bash", "--norc", "-i"],
             "source /usr/share/bash-completion/bash_completion; "
             "source data/completion/spillway.bash"),
    "zsh": (["zsh", "-f", "-i"],
            "bindkey -e; fpath+=($PWD/data/completion); autoload compinit; compinit -uD"),
}
START_OF_LINE, END_OF_LINE = "\x01", "\x05"


def read_marked(terminal):
    seen = ""
    while not (found := re.search(r"<([^<>%]*)>", seen)):
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found[1].strip()


command, setup = SHELLS[sys.argv[1]]
pid, terminal = pty.fork()
if pid == 0:
    os.execvpe(command[0], command, dict(os.environ, TERM="dumb", PS1="$ ", INPUTRC="/dev/null"))
signal.alarm(120)
# Octal, so that the echo of what is typed is never taken for the answer.
SHOW = r"printf '\074%s\076\n' '"
os.write(terminal, f"{setup}; {SHOW}ready'\n".encode())
assert read_marked(terminal) == "ready"
for typed, expected in zip(sys.argv[2::2], sys.argv[3::2]):
    os.write(terminal, f"{typed}\t{START_OF_LINE}{SHOW}{END_OF_LINE}'\n".encode())
    line = read_marked(terminal)
    assert line == expected, (typed, line)
