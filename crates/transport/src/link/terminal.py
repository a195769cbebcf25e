"""Runs its arguments with a controlling terminal, for sudo's `requiretty`, and with its own streams."""

import os
import sys

_, terminal = os.openpty()
if os.fork() == 0:
    os.setsid()
    os.open(os.ttyname(terminal), os.O_RDWR)
    os.execvp(sys.argv[1], sys.argv[1:])
sys.exit(os.wait()[1] != 0)
