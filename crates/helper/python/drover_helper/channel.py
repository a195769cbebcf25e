"""Messages to and from drover: JSON, each behind its length."""

from __future__ import annotations

import fcntl
import json
import os
import re
import select
import signal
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
        # Whether the work on a message ends, with all that it has started, once drover has gone.
        self.ends_work = True
        signal.signal(signal.SIGIO, lambda *_: self.end_if_closed())

    def watch(self, is_at_work: bool) -> None:
        """A signal would cut a message in two, so there is none while one is under way."""
        is_watching = is_at_work and self.ends_work
        fcntl.fcntl(self.connection, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self.connection, fcntl.F_SETFL, os.O_ASYNC if is_watching else 0)
        if is_watching:
            self.end_if_closed()

    def end_if_closed(self) -> None:
        events = select.poll()
        events.register(self.connection, select.POLLHUP)
        if events.poll(0):
            os.killpg(0, signal.SIGKILL)

    def send(self, message: Message) -> None:
        self.watch(is_at_work=False)
        text = TO_ESCAPE.sub(escape, json.dumps(message, ensure_ascii=False, allow_nan=False))
        body = text.encode(errors="replace")
        try:
            self.connection.sendall(LENGTH.pack(len(body)) + body)
        except OSError as error:
            raise Closed from error

    def receive(self) -> Message:
        """A socket that comes with the message is left in `attachment`."""
        self.watch(is_at_work=False)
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
        self.watch(is_at_work=True)
        message: Message = json.loads(ESCAPED_THERE.sub(unescape, body.decode()))
        return message

    def ask(self, message: Message) -> Message:
        with self.asking:
            self.send(message)
            return self.receive()

    def pass_on(self, warnings: list[str]) -> None:
        for warning in warnings:
            self.ask({"warning": warning})


def escape(found: re.Match[str]) -> str:
    return "".join(chr(ESCAPES_THERE + byte) for byte in found[0].encode(errors="surrogateescape"))


def unescape(found: re.Match[str]) -> str:
    return chr(ord(found[0]) - ESCAPES_THERE + ESCAPES_HERE)


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
