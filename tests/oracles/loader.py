"""Says, as JSON, what the classes and the loader of ansible-core make of a playbook. It runs no task."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from ansible import constants, context
from ansible.inventory.manager import InventoryManager
from ansible.module_utils.common.collections import ImmutableDict
from ansible.parsing.dataloader import DataLoader
from ansible.plugins import loader as plugins

context.CLIARGS = ImmutableDict(tags=(), skip_tags=())
getattr(plugins, "init_plugin_loader", lambda: None)()

from ansible.playbook import Playbook  # noqa: E402
from ansible.playbook.block import Block  # noqa: E402
from ansible.playbook.handler import Handler  # noqa: E402
from ansible.playbook.play import Play  # noqa: E402
from ansible.playbook.playbook_include import PlaybookInclude  # noqa: E402
from ansible.playbook.role.include import RoleInclude  # noqa: E402
from ansible.playbook.task import Task  # noqa: E402
from ansible.playbook.task_include import TaskInclude  # noqa: E402
from ansible.utils.collection_loader import AnsibleCollectionConfig  # noqa: E402
from ansible.utils.collection_loader._collection_finder import _get_collection_name_from_path  # noqa: E402
from ansible.vars.manager import VariableManager  # noqa: E402


def attributes() -> dict[str, dict[str, str]]:
    def inheritance(attribute: Any) -> str:
        if "NonInheritable" in type(attribute).__name__:
            return "own"
        return "all" if getattr(attribute, "extend", False) else "nearest"

    classes = {"ImportPlaybook": PlaybookInclude, "Play": Play, "Role": RoleInclude, "Block": Block}
    declared = {
        name: {key: inheritance(attribute) for key, attribute in kind.fattributes.items()}
        for name, kind in {**classes, "Task": Task, "Handler": Handler}.items()
    }
    return {**declared, "Include": dict.fromkeys(TaskInclude.VALID_INCLUDE_KEYWORDS, "")}


def settings() -> list[list[str]]:
    """The keys in `ansible.cfg` of each setting, but for those that only other programs read."""
    declared = dict(constants.config.get_configuration_definitions())
    for kind, name in [("connection", "ssh"), ("become", "sudo"), ("become", "su")]:
        getattr(plugins, f"{kind}_loader").get(name, class_only=True)
        own = constants.config.get_configuration_definitions(kind, name)
        assert own, name
        declared.update({f"{name}.{option}": entry for option, entry in own.items()})
    keys = (
        [f"{ini['section']}.{ini['key']}" for ini in entry.get("ini") or []] for entry in declared.values()
    )
    return [own for own in keys if own and not own[0].startswith(("galaxy.", "colors.", "testing."))]


def inherited(task: Any, name: str) -> Any:
    """None where nobody has written it, whatever its default is."""
    value = task._get_parent_attribute(name)
    return None if isinstance(value, type) else value


def tasks_in(blocks: list[Any]) -> Iterator[Any]:
    return (task for block in blocks for task in block.get_tasks() if not task.implicit)


def describe(playbook: str, keywords: list[str], source: str, host_name: str) -> dict[str, list[Any]]:
    """A task names its variables by their index. A large repository has thousands, which most tasks share."""
    loader = DataLoader()
    folder = os.path.dirname(os.path.abspath(playbook))
    if collection := _get_collection_name_from_path(playbook):
        AnsibleCollectionConfig.default_collection = collection
    else:
        AnsibleCollectionConfig.playbook_paths = [folder]
        plugins.add_all_plugin_dirs(folder)
    inventory = InventoryManager(loader, [os.path.abspath(source)])
    manager = VariableManager(loader, inventory)
    host = inventory.get_host(host_name)
    variables: list[dict[str, Any]] = []
    indexes: dict[int, int] = {}

    def index_of_variables(play: Any, task: Any) -> int:
        key = id(task if task.vars or isinstance(task, TaskInclude) else task._parent)
        if key not in indexes:
            indexes[key] = len(variables)
            found = manager.get_vars(play, host, task, include_hostvars=False)
            variables.append({name: found[name] for name in found.keys() - {"vars", "groups", "environment"}})
        return indexes[key]

    plays = []
    for play in Playbook.load(playbook, variable_manager=manager, loader=loader).get_plays():
        loader.set_basedir(play._included_path or folder)
        # These are the answers where there is no terminal.
        play.vars.update({prompt["name"]: str(prompt.get("default")) for prompt in play.vars_prompt})
        play.handlers = play.compile_roles_handlers() + play.handlers
        handlers = list(tasks_in(play.handlers))
        selected = [
            task for task in tasks_in(play.compile()) if "never" not in task.tags or "always" in task.tags
        ]
        plays.append(
            [
                {
                    "place": task.get_path(),
                    "is_handler": isinstance(task, Handler),
                    "keywords": {name: inherited(task, name) for name in keywords},
                    "search_path": task.get_search_path(),
                    "variables": index_of_variables(play, task),
                }
                for task in selected + handlers
            ]
        )
        # A later play's blocks may get the addresses of these.
        indexes.clear()
    return {"plays": plays, "variables": variables}


def main() -> None:
    question, *arguments = sys.argv[1:]
    questions = {"attributes": attributes, "settings": settings}
    answer = (
        questions[question]()
        if question in questions
        else describe(arguments[0], arguments[1].split(), *arguments[2:])
    )
    json.dump(answer, sys.stdout, default=lambda value: dict(value) if hasattr(value, "keys") else str(value))


main()
