"""A module with its libraries, as one archive that has the same bytes every time."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import zipfile
import zlib
from pathlib import Path

NODE_SOURCE = Path(__file__).with_name("node.py").read_text()
MAIN_SOURCE = "import drover_node\ndrover_node.run(None)\n"


class Packer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def pack(self, payload: bytes, module: str, profile: str | None) -> str:
        """Returns the archive's path. `payload` is Ansible's own in Base64, which has the time in it."""
        path = self.folder / f"{hashlib.sha256(payload).hexdigest()}.zip"
        if path.exists():
            return str(path)
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(payload))) as source:
            files = {name: source.read(name) for name in source.namelist()}
        about = module, profile, {name: zlib.crc32(files[name]) for name in sorted(files)}
        files["drover_node.py"] = f"{NODE_SOURCE}\nMODULE, PROFILE, FILES = {about!r}\n".encode()
        files["__main__.py"] = MAIN_SOURCE.encode()
        draft = path.with_suffix(f".{os.getpid()}")
        with zipfile.ZipFile(draft, "w") as archive:
            for name in sorted(files):
                archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
        draft.replace(path)
        return str(path)
