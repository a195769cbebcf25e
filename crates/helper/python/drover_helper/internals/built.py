"""Keeps the modules that Ansible has built for later runs, by the digests of their sources."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import zipfile
from pathlib import Path

from ansible import constants as settings
from ansible.plugins import loader as plugins
from ansible.release import __version__ as version
from ansible.utils.collection_loader import AnsibleCollectionConfig

from ..cache import Cache, digest_of
from .state import HOME


class BuiltModules:
    def __init__(self, cache: Cache, ansibles_own: Path) -> None:
        """`ansibles_own` is the folder in which Ansible looks before it builds."""
        self.cache, self.ansibles_own = cache, ansibles_own

    def mark_of(self, source: str) -> Path:
        """It exists once Ansible has this source's module there, whichever process has seen to that."""
        return self.ansibles_own / f"{digest_of(os.fsencode(source))}.ready"

    def recall(self, source: str) -> None:
        found = None if self.mark_of(source).exists() else self.cache.find(self.name_for(source))
        if found is None:
            return
        head, _, content = found.read_bytes().partition(b"\n")
        name, members, digest = json.loads(head)
        if digest == digest_of_members(members):
            draft = Path(settings.DEFAULT_LOCAL_TMP, name)
            draft.write_bytes(content)
            # Ansible keeps the first module of a name, too.
            with contextlib.suppress(FileExistsError):
                os.link(draft, self.ansibles_own / name)
            self.mark_of(source).touch()

    def keep(self, source: str, module: str, archive: str) -> None:
        if self.mark_of(source).exists():
            return
        self.mark_of(source).touch()
        # From 2.19 on, the name ends in the module's extensions, such as a debugger.
        name = f"{module}-{settings.DEFAULT_MODULE_COMPRESSION}"
        found = [path for end in ("", "-none") if (path := self.ansibles_own / f"{name}{end}").exists()]
        with zipfile.ZipFile(archive) as packed:
            members = sorted(packed.namelist())
            is_from_source = packed.read(module.replace(".", "/") + ".py") == Path(source).read_bytes()
        for built in found if is_from_source else []:
            head = json.dumps([built.name, members, digest_of_members(members)]).encode()
            self.cache.keep(self.name_for(source), head + b"\n" + built.read_bytes())

    def name_for(self, source: str) -> str:
        """It depends on the module, and on each of the project's libraries, which may replace Ansible's."""
        folders = [
            Path(it)
            for it in plugins.module_utils_loader._get_paths(subdirs=False)
            if not it.startswith(HOME)
        ]
        libraries = [
            part
            for folder in folders
            for file in sorted(folder.rglob("*.py"))
            for part in (bytes(file.relative_to(folder)), file.read_bytes())
        ]
        place = source.partition("/ansible_collections/")[2] or Path(source).name
        about = (
            f"{version} {sys.version} {settings.DEFAULT_MODULE_COMPRESSION} {source.startswith(HOME)} {place}"
        )
        return f"{digest_of(about.encode(), Path(source).read_bytes(), *libraries)}.built"


def digest_of_members(members: list[str]) -> str:
    """Of the files that an archive with these members would be made from now."""
    files: dict[Path, None] = {}
    for member in members:
        top, *rest = member.split("/")
        if top == "ansible":
            files[Path(HOME, *rest)] = None
        elif top == "ansible_collections" and len(rest) > 2:
            for root in AnsibleCollectionConfig.collection_paths:
                files[Path(root, member)] = files[Path(root, top, *rest[:2], "meta/runtime.yml")] = None
    return digest_of(*(file.read_bytes() for file in files if file.is_file()))
