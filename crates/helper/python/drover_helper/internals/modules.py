"""A module's code, apart from its arguments."""

from __future__ import annotations

import ast
import datetime
import random
import time
import types
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import ansible.plugins.action
from ansible.executor import module_common

from .releases import CORE
from .state import NOW

if TYPE_CHECKING:
    from ..code import Packer
    from .built import BuiltModules

# How a program that runs a module from its archive begins. The archive's path follows.
CODE_MARK = b"# drover code "
MOST_LIBRARIES_KEPT = 64


class Parts(NamedTuple):
    archive: str
    module: str
    profile: str | None
    parameters: str


def take_apart(wrapper: bytes, packer: Packer) -> Parts | None:
    """Ansible's wrapper of a Python module. None for another kind."""
    if b"_ansiballz_main" not in wrapper:
        return None

    # Parsing the whole wrapper would take longer than the rest of most plugins.
    def line_after(start: bytes) -> bytes:
        begin = wrapper.index(start) + len(start)
        return wrapper[begin : wrapper.index(b"\n", begin)]

    def literal(text: bytes) -> str:
        return str(ast.literal_eval(text.removesuffix(b",").decode()))

    payload, name, parameters = map(line_after, CORE.wrapper[:3])
    module = literal(name.partition(b",")[0])
    profile = literal(line_after(CORE.wrapper.profile)) if CORE.wrapper.profile else None
    return Parts(packer.pack(payload.strip(b"'\","), module, profile), module, profile, literal(parameters))


def build_alike_every_time() -> None:
    """A plugin that is run again after a crash must send the same bytes, so time and chance are fixed."""
    moment = datetime.datetime(2000, 1, 1, tzinfo=datetime.timezone.utc)
    clock = type(
        "datetime", (datetime.datetime,), dict.fromkeys(("now", "utcnow"), staticmethod(lambda *_: moment))
    )
    module_common.datetime = types.SimpleNamespace(**{**vars(datetime), "datetime": clock})
    module_common.time = types.SimpleNamespace(**{**vars(time), "gmtime": moment.timetuple})
    # It uses this only to number `async` jobs.
    ansible.plugins.action.secrets = types.SimpleNamespace(randbelow=random.randrange)


def parse_each_library_once() -> None:
    """Ansible would parse the same forty files for each module that it builds, which is most of that work."""
    vars(module_common)["compile"] = lru_cache(MOST_LIBRARIES_KEPT)(compile)


def send_modules_by_digest(packer: Packer, built_modules: BuiltModules) -> None:
    """In place of a module's whole code, a plugin then pipes a few lines that name its archive."""
    modify = ansible.plugins.action.modify_module

    def by_digest(source: str, wrapper: bytes) -> bytes:
        parts = take_apart(wrapper, packer)
        if parts is None:
            return wrapper
        archive, module, profile, parameters = parts
        built_modules.keep(source, module, archive)
        if NOW.archive_of_file:
            archive = packer.join(archive, NOW.archive_of_file, profile)
        secrets = CORE.secrets_for(parameters)
        program = (
            "import os, sys\nsys.path.insert(0, os.environ['drover_code'])\nimport drover_node\n"
            f"drover_node.run({parameters.encode()!r}{f', {secrets!a}' if secrets else ''})"
        )
        return CODE_MARK + f"{archive}\n{program}\n".encode()

    def modify_module(*arguments: Any, **keywords: Any) -> Any:
        source = str(keywords.get("module_path") or arguments[1])
        built_modules.recall(source)
        built = modify(*arguments, **keywords)
        return built if NOW.sends_whole_modules else CORE.with_module_data(built, partial(by_digest, source))

    ansible.plugins.action.modify_module = modify_module


def split_code(stdin: bytes | None) -> tuple[str | None, bytes | None]:
    if stdin is None or not stdin.startswith(CODE_MARK):
        return None, stdin
    path, _, program = stdin.removeprefix(CODE_MARK).partition(b"\n")
    return path.decode(), program
