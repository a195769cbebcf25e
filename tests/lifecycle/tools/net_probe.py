#!/usr/bin/python3
"""Test hosts cannot reach each other, so a listener hears what /etc/frames says."""

import json
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

settings = json.load(sys.stdin)
assert sys.argv[1:] == ["-c", "-"]
assert settings["action"] in ("listen", "generate")
# The real one joins the uid to a text, and splits each list of VLANs at its commas.
assert all(isinstance(text, str) for text in [settings["uid"], *settings["interfaces"].values()])
if settings["action"] == "generate":
    Path("/var/log/frames-sent").write_text(json.dumps(settings))
    sys.exit()

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
mark = Path("/var/run/net_probe", str(os.getpid()))
mark.parent.mkdir(exist_ok=True)
mark.touch()
with socket.create_connection((settings["ready_address"], settings["ready_port"])) as door:
    door.sendall(b"READY")
signal.sigwait([signal.SIGINT])
shutil.copy("/etc/frames", settings["dump_file"])
mark.unlink()
