"""The helper's life: one question after another, until drover goes."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from .channel import Channel, Closed


def serve() -> None:
    # Standard input is the channel. No plugin must read it, or print into it.
    channel = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    shared = Path(sys.path.pop(0))
    own = tempfile.mkdtemp(dir=shared)
    # Ansible reads this when it is imported.
    os.environ["ANSIBLE_LOCAL_TEMP"] = own
    from ansible.release import __version__ as version

    with contextlib.suppress(Closed):
        # drover hears this before anything is imported that another version may lack.
        channel.receive()
        channel.send({"answer": version})
        greeting = channel.receive()
        from .questions import Respondent

        del os.environ["ANSIBLE_LOCAL_TEMP"]
        respondent = Respondent(channel, shared)
        channel.send(respondent.reply_to(greeting))
        while True:
            channel.send(respondent.reply_to(channel.receive()))
    shutil.rmtree(own, ignore_errors=True)
    os._exit(0)
