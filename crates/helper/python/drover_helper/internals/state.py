"""What the process is doing just now."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import ansible
from ansible import errors
from ansible.parsing.dataloader import DataLoader

HOME = os.path.dirname(ansible.__file__)


@dataclasses.dataclass
class Circumstances:
    folders: list[str] = dataclasses.field(default_factory=list)
    # The same for all processes of one helper.
    helper_name: str = ""
    simulated: bool = False
    # The folder in which a daemon unpacks projects, if this one is such a copy.
    snapshots: str | None = None
    search_path: list[str] = dataclasses.field(default_factory=list)
    # Tells drover what has come out of Vault.
    conceal: Callable[[str], object] = len
    # Tells drover the secrets that a plugin has registered.
    declare: Callable[[list[str]], object] = len
    # Those of drover's secrets that are in a text: all, or only those that it knew before the run.
    secrets_in: Callable[[str, bool], list[str]] = dataclasses.field(default=lambda *_: [])
    # The connection to the task's own node.
    connection: Any = None
    # Where drover itself becomes a user, to the plugin that is who has logged in.
    logged_in_as: str | None = None
    # Whether modules must go to the node whole, as Ansible sends them.
    sends_whole_modules: bool = False
    # Whether the task makes the one text that it sends, and that text's checksum once it is known.
    sends_own_text: bool = False
    checksum: str | None = None
    # Whether the plugin goes on from format 2, and so must ask for the steps that it asked for then.
    copies_stepwise: bool = False
    examines_briefly: bool = False
    # While this is set, the module `copy` is sent together with `file`, and `node_copy.py` runs in its place.
    archive_of_file: str | None = None
    # What Ansible and its plugins have warned of, until drover is told.
    warnings: list[str] = dataclasses.field(default_factory=list)


NOW = Circumstances()
LOADER = DataLoader()


@contextlib.contextmanager
def environment_kept() -> Iterator[None]:
    """Under Ansible, what a plugin sets there ends with its task."""
    before = os.environ.copy()
    try:
        yield
    finally:
        if os.environ != before:
            os.environ.clear()
            os.environ.update(before)


def serve_under_both_names(plugin: type) -> None:
    """Asked for as `ansible.builtin.NAME`, Ansible would load the file again, without drover's changes."""
    name = plugin.__module__
    sys.modules[name.replace("ansible.", "ansible_collections.ansible.builtin.", 1)] = sys.modules[name]


def take_warnings() -> list[str]:
    taken, NOW.warnings = NOW.warnings, []
    return taken


def search_list(collections: list[str]) -> list[str] | None:
    is_complete = "ansible.builtin" in collections or "ansible.legacy" in collections
    return [*collections, *([] if is_complete else ["ansible.legacy"])] if collections else None


def explain(error: BaseException) -> str:
    """Newer errors include their causes already."""
    text = str(getattr(error, "message", None) or error).strip()
    return text if isinstance(error, errors.AnsibleError) else f"{type(error).__name__}: {text}"


def failure(message: str) -> Exception:
    error: Exception = errors.AnsibleError(message)
    return error


def unreachable(message: str) -> Exception:
    error: Exception = errors.AnsibleConnectionFailure(message)
    return error
