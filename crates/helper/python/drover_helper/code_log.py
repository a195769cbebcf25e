"""Compiled code that a process shares with its forks. Its file has no name, since it may hold secrets."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import marshal
import os
import struct
import tempfile
import zlib
from types import CodeType

# The digest of a key, and the length and the checksum of its code.
HEAD = struct.Struct("32sII")
MOST_BYTES = 16 << 20


class CodeLog:
    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self.file = os.dup(file.fileno())
        fcntl.fcntl(self.file, fcntl.F_SETFL, os.O_APPEND)
        # Where each code begins, and its length, as far as this process has read.
        self.places: dict[bytes, tuple[int, int]] = {}
        self.read_bytes = 0

    def find(self, key: object) -> CodeType | None:
        self.catch_up()
        if (place := self.places.get(digest_of(key))) is None:
            return None
        start, length = place
        code: CodeType = marshal.loads(os.pread(self.file, length, start))
        return code

    def keep(self, key: object, code: CodeType) -> None:
        if os.fstat(self.file).st_size < MOST_BYTES:
            content = marshal.dumps(code)
            with contextlib.suppress(OSError):
                os.write(self.file, HEAD.pack(digest_of(key), len(content), zlib.crc32(content)) + content)

    def catch_up(self) -> None:
        size = os.fstat(self.file).st_size
        while (start := self.read_bytes + HEAD.size) <= size:
            digest, length, checksum = HEAD.unpack(os.pread(self.file, HEAD.size, self.read_bytes))
            # It is being written, or a full disk has cut it short.
            if start + length > size or zlib.crc32(os.pread(self.file, length, start)) != checksum:
                return
            self.places[digest], self.read_bytes = (start, length), start + length


def digest_of(key: object) -> bytes:
    return hashlib.sha256(ascii(key).encode()).digest()
