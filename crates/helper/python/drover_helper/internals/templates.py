"""Templates, conditions and lookups."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ansible.template
from ansible import errors
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.plugins import loader as plugins
from ansible.utils.encrypt import do_encrypt
from ansible.vars.hostvars import HostVars

from .releases import CORE
from .state import HOME, LOADER, NOW, explain, failure, search_list
from .values import bare, marked, plain, trusted

if TYPE_CHECKING:
    from ..channel import Message

# The lookups of ansible-core that only read variables or files. A simulation runs no other.
READING_LOOKUPS = frozenset(
    "config csvfile dict env file fileglob first_found indexed_items ini inventory_hostnames "  # noqa: SIM905
    "items list nested "
    "random_choice sequence subelements template together unvault varnames vars".split()
)


def prepare() -> None:
    # The last folder is the play's, which Ansible adds by itself.
    Task.get_search_path = lambda _: NOW.search_path[:-1] or list(NOW.search_path)
    restrain_lookups()


@functools.cache
def load_common_plugins() -> None:
    """Each fork would otherwise load them for its first template."""
    for name in ("env", "file", "template", "vars"):
        plugins.lookup_loader.get(f"ansible.builtin.{name}", class_only=True)
    for name in ("bool", "union"):
        plugins.filter_loader.get(name)
    plugins.test_loader.get("failed")


@dataclasses.dataclass
class Fleet:
    """Stands in for Ansible's inventory and variable manager, and asks for each host when it is used."""

    variables_of: Callable[[str], dict[str, Any] | None]
    names: Callable[[], list[str]]

    def get_host(self, name: str) -> dict[str, Any] | None:
        return self.variables_of(bare(name)) if isinstance(name, str) else None

    def get_vars(self, host: dict[str, Any], **_: object) -> dict[str, Any]:
        return host

    @property
    def hosts(self) -> dict[str, None]:
        return dict.fromkeys(self.names())


def hostvars(variables_of: Callable[[str], dict[str, Any] | None], names: Callable[[], list[str]]) -> Any:
    fleet = Fleet(functools.cache(variables_of), functools.cache(names))
    return HostVars(fleet, fleet, LOADER)


def answer(work: Callable[[], Any]) -> Message:
    try:
        value = work()
        return {"omitted": None} if CORE.is_omit(value) else {"value": plain(value, marked)}
    except errors.AnsibleUndefinedVariable as error:
        return {"undefined": explain(error)}


def encrypt(text: str, scheme: str, salt_size: int | None, salt: str | None) -> str:
    return str(do_encrypt(text, scheme, salt_size=salt_size, salt=salt))


def templar_at(place: Message, variables: dict[str, Any]) -> Any:
    NOW.search_path = place["search_path"]
    LOADER.set_basedir(NOW.search_path[-1])
    variables["ansible_search_path"] = list(NOW.search_path)
    return ansible.template.Templar(loader=LOADER, variables=variables)


def evaluate(form: str, source: Any, place: Message, variables: dict[str, Any]) -> Any:
    return CORE.evaluate(form, trusted(source), templar_at(place, variables))


def new_task(action: str, collections: list[str]) -> Any:
    task = Task(block=Block(play=Play()))
    task.set_loader(LOADER)
    task.action, task.collections = action, search_list(collections)
    task.check_mode = task.diff = task.no_log = False
    # It inherits nothing more, so what a plugin changes in it stays changed.
    task._squashed = True
    return task


def look_up(
    lookup: str, terms: Any, action: str, collections: list[str], place: Message, variables: dict[str, Any]
) -> Any:
    """The items of `with_LOOKUP`."""
    templar_at(place, variables)
    task = new_task(action, collections)
    task.loop_with, task.loop = lookup, trusted(terms)
    with CORE.within(task, variables):
        return CORE.executor(task, variables)._get_loop_items()


def restrain_lookups() -> None:
    load = plugins.lookup_loader.get

    def get(name: str, *arguments: Any, **keywords: Any) -> Any:
        lookup = load(name, *arguments, **keywords)
        if lookup is None:
            return None
        path = Path(lookup._original_path)
        if NOW.simulated and not (path.is_relative_to(HOME) and path.stem in READING_LOOKUPS):
            lookup.run = lambda *_, **__: ["simulated"]
        elif NOW.snapshots and path.is_relative_to(HOME) and path.stem == "password":
            keep_passwords_out_of(Path(NOW.snapshots), lookup)
        return lookup

    plugins.lookup_loader.get = get


def keep_passwords_out_of(snapshots: Path, lookup: Any) -> None:
    """The next submission would lack a file that is written there, and make another password."""
    module = type(lookup).run.__globals__
    write = module.setdefault("_write_anywhere", module["_write_password_file"])
    parse = lookup._parse_parameters
    options: dict[str, Any] = {}

    def write_elsewhere(path: bytes, content: str) -> None:
        file = Path(os.fsdecode(path)).resolve()
        # One that comes from a seed is the same each time.
        is_repeatable = options["seed"] and not options["encrypt"]
        if file.is_relative_to(snapshots.resolve()) and not is_repeatable:
            raise failure(
                f"the `password` lookup would write {os.path.relpath(file)} in a copy of the project, "
                "so each submission would get another password or salt; make the file with `drover run` "
                "and send it along, with a `!` line in .droverignore if git ignores it, "
                "or give a path outside the project"
            )
        write(path, content)

    def begin_term(term: str) -> Any:
        parsed = parse(term)
        options.update(parsed[1])
        module["_write_password_file"] = write_elsewhere
        return parsed

    lookup._parse_parameters = begin_term
