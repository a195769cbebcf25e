"""A module's code, apart from its arguments."""

from __future__ import annotations

import ast
import base64
import dataclasses
import datetime
import random
import time
import types
from typing import TYPE_CHECKING, Any

import ansible.plugins.action
from ansible.executor import module_common

from .state import HAS_NEW_TEMPLATES, NOW

if TYPE_CHECKING:
    from ..code import Packer

# How a program that runs a module from its archive begins. The archive's path follows.
CODE_MARK = b"# drover code "


def take_apart(wrapper: bytes, packer: Packer) -> tuple[str, bytes] | None:
    """The archive and the parameters in Ansible's wrapper of a Python module. None for another kind."""
    if b"_ansiballz_main" not in wrapper:
        return None
    values: dict[str, Any] = {}
    for node in ast.walk(ast.parse(wrapper)):
        if isinstance(node, ast.keyword) and isinstance(node.value, ast.Constant):
            values[str(node.arg)] = node.value.value
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            values[ast.unparse(node.targets[0])] = node.value.value
    if HAS_NEW_TEMPLATES:
        payload, module, parameters = values["zip_data"], values["module_fqn"], values["params"]
    else:
        payload, module, parameters = values["ZIPDATA"], values["mod_name"], values["ANSIBALLZ_PARAMS"]
    return packer.pack(base64.b64decode(payload), module, values.get("profile")), parameters.encode()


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


def send_modules_by_digest(packer: Packer) -> None:
    """In place of a module's whole code, a plugin then pipes a few lines that name its archive."""
    modify = ansible.plugins.action.modify_module

    def modify_module(*arguments: Any, **keywords: Any) -> Any:
        built = modify(*arguments, **keywords)
        parts = (
            None
            if NOW.sends_whole_modules
            else take_apart(built.b_module_data if HAS_NEW_TEMPLATES else built[0], packer)
        )
        if parts is None:
            return built
        program = (
            "import os, sys\nsys.path.insert(0, os.environ['drover_code'])\n"
            f"import drover_node\ndrover_node.run({parts[1]!r})"
        )
        data = CODE_MARK + f"{parts[0]}\n{program}\n".encode()
        return dataclasses.replace(built, b_module_data=data) if HAS_NEW_TEMPLATES else (data, *built[1:])

    ansible.plugins.action.modify_module = modify_module


def split_code(stdin: bytes | None) -> tuple[str | None, bytes | None]:
    if stdin is None or not stdin.startswith(CODE_MARK):
        return None, stdin
    path, _, program = stdin.removeprefix(CODE_MARK).partition(b"\n")
    return path.decode(), program
