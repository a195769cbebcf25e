"""Files that later runs can use, in the user's folder for caches."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

UNUSED_SECONDS = 30 * 24 * 3600


def digest_of(*parts: bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d " % len(part))
        digest.update(part)
    return digest.hexdigest()


class Cache:
    def __init__(self, folder: str | None, spare: Path) -> None:
        """`spare` serves a user who has no such folder, for this run."""
        self.folder = spare
        with contextlib.suppress(OSError):
            if folder:
                os.makedirs(folder, 0o700, exist_ok=True)
                self.folder = Path(folder) if os.access(folder, os.W_OK) else spare
        self.spare, self.is_swept = spare, False

    def find(self, name: str) -> Path | None:
        for path in (self.folder / name, self.spare / name):
            with contextlib.suppress(OSError):
                # The time of its last use. Setting it each time would make the file look new to drover.
                if path.stat().st_mtime < time.time() - UNUSED_SECONDS / 2:
                    os.utime(path)
                return path
        return None

    def find_or_make(self, name: str, make: Callable[[], bytes]) -> Path:
        """Of the forks that miss one file together, only the first makes it."""
        if found := self.find(name):
            return found
        with open(self.spare / "making", "w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            return self.find(name) or self.keep(name, make())

    def keep(self, name: str, content: bytes) -> Path:
        try:
            self.sweep()
            return write(self.folder / name, content)
        except OSError:
            return write(self.spare / name, content)

    def sweep(self) -> None:
        for entry in [] if self.is_swept or self.folder == self.spare else os.scandir(self.folder):
            with contextlib.suppress(OSError):
                if entry.stat().st_mtime < time.time() - UNUSED_SECONDS:
                    os.remove(entry)
        self.is_swept = True


def write(path: Path, content: bytes) -> Path:
    """Other processes, and a power cut, leave all of it or nothing."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{os.getpid()}-", delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    return Path(draft.name).replace(path)
