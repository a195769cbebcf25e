"""A module with its libraries, as one archive that has the same bytes every time."""

from __future__ import annotations

import base64
import io
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from .cache import Cache, digest_of

NODE_SOURCE = Path(__file__).with_name("node.py").read_text()
COPY_SOURCE = Path(__file__).with_name("node_copy.py").read_bytes()
MAIN_SOURCE = "import drover_node\ndrover_node.run(None)\n"
OWN_FILES = ("drover_node.py", "__main__.py")


class Packer:
    """Its methods return an archive's path."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def pack(self, payload: bytes, module: str, profile: str | None) -> str:
        """`payload` is Ansible's own archive in Base64."""
        return self.write(
            [payload], lambda: files_of([io.BytesIO(base64.b64decode(payload))]), module, profile
        )

    def join(self, of_copy: str, of_file: str, profile: str | None) -> str:
        def files() -> dict[str, bytes]:
            return {**files_of([of_copy, of_file]), "ansible/modules/drover_copy.py": COPY_SOURCE}

        parts = [of_copy.encode(), of_file.encode(), COPY_SOURCE]
        return self.write(parts, files, "ansible.modules.drover_copy", profile)

    def write(
        self, parts: list[bytes], read: Callable[[], dict[str, bytes]], module: str, profile: str | None
    ) -> str:
        name = f"{digest_of(*parts, NODE_SOURCE.encode())}.zip"
        return str(self.cache.find_or_make(name, lambda: archive_of(read(), module, profile)))


def archive_of(files: dict[str, bytes], module: str, profile: str | None) -> bytes:
    about = module, profile, {name: zlib.crc32(files[name]) for name in sorted(files)}
    files["drover_node.py"] = f"{NODE_SOURCE}\nMODULE, PROFILE, FILES = {about!r}\n".encode()
    files["__main__.py"] = MAIN_SOURCE.encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(files):
            archive.writestr(zipfile.ZipInfo(path), files[path], zipfile.ZIP_DEFLATED)
    return content.getvalue()


def files_of(archives: Iterable[str | IO[bytes]]) -> dict[str, bytes]:
    files = {}
    for each in archives:
        with zipfile.ZipFile(each) as archive:
            files.update({name: archive.read(name) for name in archive.namelist() if name not in OWN_FILES})
    return files
