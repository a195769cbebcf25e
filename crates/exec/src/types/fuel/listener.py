"""Starts Fuel's listener and awaits its word on a socket, which a shell cannot open.

Usage: listener.py SETTINGS DUMP_FILE
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys

# It ends by itself, should the deployment stop before what it heard is collected.
COMMAND = ["timeout", "-s", "INT", "7200", "net_probe.py", "-c", "-"]


def detach():
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


door = socket.socket()
door.bind(("127.0.0.1", 0))
door.listen(1)
settings = json.loads(sys.argv[1])
settings.update(dump_file=sys.argv[2], ready_address="127.0.0.1", ready_port=door.getsockname()[1])
null = os.open(os.devnull, os.O_WRONLY)
listener = subprocess.Popen(
    COMMAND, stdin=subprocess.PIPE, stdout=null, stderr=null, close_fds=True, preexec_fn=detach
)
listener.stdin.write(json.dumps(settings).encode())
listener.stdin.close()
while listener.poll() is None:
    if select.select([door], [], [], 1)[0]:
        sys.exit(b"READY" not in door.accept()[0].makefile("rb").read())
sys.exit(1)
