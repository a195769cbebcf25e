"""What a plugin does to a node. Each step goes to drover, which journals it and carries it out."""

from __future__ import annotations

import os
import shlex
import sys
from typing import ClassVar

from ..channel import Channel, Message, as_bytes, as_text
from .state import NOW, failure, unreachable

PIECE_MIB = 4


class Steps:
    """What a connection does for a plugin. `here` is drover's own machine, if the task's node is another."""

    # Those of the plugin that is running.
    current: ClassVar[Steps | None] = None

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        # Whether the next step makes a temporary folder, which drover removes if the plugin does not get to.
        self.makes_folder = False

    def take(self, step: Message) -> tuple[int, bytes, bytes]:
        step, self.makes_folder = {**step, "makes_folder": self.makes_folder}, False
        reply = self.channel.ask({"step": step})
        if "unreachable" in reply:
            raise unreachable(reply["unreachable"])
        return reply["rc"], as_bytes(reply["stdout"]), as_bytes(reply["stderr"])

    def pass_point_of_no_return(self) -> None:
        self.take({"command": ":", "here": True, "is_point_of_no_return": True})

    def execute(
        self, command: str, stdin: bytes | None, code: str | None, here: bool
    ) -> tuple[int, bytes, bytes]:
        step = {"command": command, "stdin": stdin and as_text(stdin), "code": code, "here": here}
        return self.take({**step, "checksum": NOW.checksum if NOW.archive_of_file else None})

    def put(self, source: str, destination: str, here: bool) -> None:
        command = f"cat > {shlex.quote(destination)}"
        step = {"command": command, "file": os.path.abspath(source), "checksum": NOW.checksum, "here": here}
        status, _, complaint = self.take(step)
        if status != 0:
            raise failure(f"failed to transfer file to {destination}: {as_text(complaint)}")

    def fetch(self, source: str, destination: str, here: bool) -> None:
        with open(destination, "wb") as file:
            for skipped in range(0, sys.maxsize, PIECE_MIB):
                command = f"dd if={shlex.quote(source)} bs=1048576 skip={skipped} count={PIECE_MIB}"
                status, piece, complaint = self.take({"command": command, "is_quiet": True, "here": here})
                if status != 0:
                    raise failure(f"failed to transfer file from {source}: {as_text(complaint)}")
                if file.write(piece) < PIECE_MIB << 20:
                    return
