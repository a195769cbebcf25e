"""Messages to and from drover: JSON, each behind its length."""

from __future__ import annotations

import json
import re
import socket
import struct
import threading
from typing import Any

Message = dict[str, Any]

LENGTH = struct.Struct(">I")
# A byte that is not UTF-8 is a surrogate here, and a private character to drover.
ESCAPES_HERE, ESCAPES_THERE = 0xDC00, 0x10FF00
ESCAPED_THERE = re.compile("[\U0010ff80-\U0010ffff]")
TO_ESCAPE = re.compile("[\udc80-\udcff\U0010ff80-\U0010ffff]")


class Closed(BaseException):
    """drover has gone. This is no `Exception`, so that no plugin catches it."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.attachment: socket.socket | None = None
        # A plugin may have threads, and any of them may come upon a secret.
        self.asking = threading.RLock()

    def send(self, message: Message) -> None:
        text = TO_ESCAPE.sub(escape, json.dumps(message, ensure_ascii=False, allow_nan=False))
        body = text.encode(errors="replace")
        try:
            self.connection.sendall(LENGTH.pack(len(body)) + body)
        except OSError as error:
            raise Closed from error

    def receive(self) -> Message:
        """A socket that comes with the message is left in `attachment`."""
        try:
            head, descriptors, _, _ = socket.recv_fds(self.connection, LENGTH.size, 1, socket.MSG_WAITALL)
            if len(head) < LENGTH.size:
                raise Closed
            body = self.connection.recv(LENGTH.unpack(head)[0], socket.MSG_WAITALL)
        except OSError as error:
            raise Closed from error
        for descriptor in descriptors:
            self.attachment = socket.socket(fileno=descriptor)
            self.attachment.set_inheritable(False)
        message: Message = json.loads(ESCAPED_THERE.sub(unescape, body.decode()))
        return message

    def ask(self, message: Message) -> Message:
        with self.asking:
            self.send(message)
            return self.receive()


def escape(found: re.Match[str]) -> str:
    return "".join(chr(ESCAPES_THERE + byte) for byte in found[0].encode(errors="surrogateescape"))


def unescape(found: re.Match[str]) -> str:
    return chr(ord(found[0]) - ESCAPES_THERE + ESCAPES_HERE)


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
