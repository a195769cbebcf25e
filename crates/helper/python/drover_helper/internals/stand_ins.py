"""Ansible's objects as callback plugins expect them, made from what drover tells."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

from ansible.inventory.host import Host
from ansible.playbook import Playbook
from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.playbook.play import Play
from ansible.playbook.role import Role
from ansible.playbook.task import Task
from ansible.playbook.task_include import TaskInclude
from ansible.utils.display import Display

from .releases import CORE
from .state import LOADER, failure

if TYPE_CHECKING:
    from ..channel import Message

READ_ONLY = (
    "under drover a callback can read a run, but cannot change its variables, its inventory or its tasks"
)


class VariableReader:
    """In place of the variable manager. It has the variables of one play, and none of a host."""

    _extra_vars = extra_vars = MappingProxyType[str, Any]({})

    def __init__(self, read: Callable[[], dict[str, Any]]) -> None:
        self._read = read

    def get_vars(self, *_: object, **__: object) -> dict[str, Any]:
        return self._read()

    def __getattr__(self, name: str) -> NoReturn:
        problem = f"a callback has asked the variable manager for `{name}`, but {READ_ONLY}"
        # It may catch the error, and go on with a default that nobody has chosen.
        if not name.startswith("__"):
            Display().warning(problem)
        raise AttributeError(problem)


def playbook(notice: Message) -> Any:
    made = Playbook(LOADER)
    made._file_name, made._basedir = notice["file"], os.path.dirname(os.path.abspath(notice["file"]))
    # It has no plays, and a callback that would add tags to them must not pass for having done so.
    made.get_plays = refuse
    return made


def play(notice: Message, variables: VariableReader) -> Any:
    made = Play()
    made._loader, made._variable_manager, made._uuid = LOADER, variables, str(uuid.uuid4())
    made.name, made.hosts, made.strategy = notice["name"], notice["hosts"], notice["strategy"]
    made.check_mode = notice["check_mode"]
    CORE.place_task(made, notice["file"])
    return made


def task(notice: Message, of_play: Any) -> Any:
    is_include = notice["action"] in ("include_tasks", "include_role")
    kind = TaskInclude if is_include else Handler if notice["is_handler"] else Task
    made = kind(block=Block(play=of_play))
    made.set_loader(LOADER)
    made._uuid = str(uuid.uuid4())
    for name in ("name", "action", "args", "tags", "no_log", "loop", "check_mode", "diff", "register"):
        setattr(made, name, notice[name])
    if notice["role"]:
        made._role = Role()
        made._role._role_name, made._role._role_path = notice["role"], notice["role_path"]
    CORE.place_task(made, notice["file"], notice["line"])
    made._squashed = True
    return made


def host(name: str) -> Any:
    made = Host(name)
    made.set_variable = refuse
    return made


def refuse(*_: object, **__: object) -> NoReturn:
    raise failure(READ_ONLY)
