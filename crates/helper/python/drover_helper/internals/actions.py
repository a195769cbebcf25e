"""Action plugins."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import ansible.plugins.action
import ansible.template
from ansible import constants as settings
from ansible import errors
from ansible.playbook.play_context import PlayContext
from ansible.playbook.role import Role
from ansible.plugins import loader as plugins
from ansible.plugins.action import ActionBase

from . import connections, copying
from .loaders import find_handler, python_candidates
from .modules import split_code
from .releases import CORE
from .state import HOME, LOADER, NOW, explain, failure, search_list, unreachable
from .steps import Steps
from .templates import load_common_plugins, new_task, templar_at
from .values import as_written, bare, marked, plain, untrusted

if TYPE_CHECKING:
    from ..channel import Message


def prepare() -> None:
    copying.prepare()
    connections.replace(
        ActionBase,
        _make_tmp_path=make_remote_folder,
        _execute_module=examining_briefly(sending_jobs_whole(ActionBase._execute_module)),
        _is_pipelining_enabled=lambda _, style, *__, **___: style == "new" and not NOW.sends_whole_modules,
    )
    remote_user = ActionBase._get_remote_user
    ActionBase._get_remote_user = lambda action: NOW.logged_in_as or remote_user(action)
    if python_candidates():
        ansible.plugins.action.discover_interpreter = discover_python


def sending_jobs_whole(execute_module: Callable[..., Any]) -> Callable[..., Any]:
    """A plugin may put a module into the background by itself, as `gather_facts` does with several."""

    @functools.wraps(execute_module)
    def execute(*arguments: Any, **keywords: Any) -> Any:
        before = NOW.sends_whole_modules
        NOW.sends_whole_modules = before or bool(keywords.get("wrap_async"))
        try:
            return execute_module(*arguments, **keywords)
        finally:
            NOW.sends_whole_modules = before

    return execute


def examining_briefly(execute_module: Callable[..., Any]) -> Callable[..., Any]:
    """`stat` starts two programs for a file's type and attributes, which Ansible's own plugins never read."""

    @functools.wraps(execute_module)
    def execute(*arguments: Any, **keywords: Any) -> Any:
        is_stat = keywords.get("module_name") == "ansible.legacy.stat"
        if is_stat and NOW.examines_briefly and copying.is_builtin("stat"):
            keywords["module_args"] = {**keywords["module_args"], "get_mime": False, "get_attributes": False}
        return execute_module(*arguments, **keywords)

    return execute


def build(name: str, collections: list[str]) -> Message | None:
    """What drover needs to call a module by itself. None unless it is a plain one, in Python."""
    if find_handler(name, collections) is not None:
        return None
    task, variables = (
        new_task(name, collections),
        {"ansible_python_interpreter": "python", "ansible_facts": {}},
    )
    context, templar = PlayContext(), ansible.template.Templar(LOADER, variables)
    connection = connections.connect("local", task, context, variables, templar)
    action = new_action("ansible.legacy.normal", task, connection, context, templar)
    arguments: dict[str, Any] = {}
    with CORE.within(task, variables):
        action._update_module_args(name, arguments, variables)
        shebang, data = CORE.configure_module(action, name, arguments, variables)
    code, _ = split_code(data)
    # A module may name another interpreter, or give it flags.
    return {"code": code, "arguments": plain(arguments)} if code and shebang == "#!python" else None


def make_remote_folder(action: Any, remote_user: str | None = None) -> str:
    """The node chooses the name, so the journal has it. All steps run as one user, who may have no home."""
    wanted = str(action.get_shell_option("remote_tmp", default="~/.ansible/tmp"))
    home, rest = ('"$HOME"', wanted[1:]) if wanted.startswith("~/") else ("", wanted)
    # The node's shell expands variables, and nothing else.
    parts = re.split(r"(\$\w+|\$\{\w+\})", rest)
    rest = "".join(f'"{part}"' if place % 2 else shlex.quote(part) for place, part in enumerate(parts))
    command = (
        f"umask 77; for in in {home}{rest} /var/tmp /tmp; do "
        'mkdir -p "$in" 2>/dev/null && mktemp -d "$in/ansible-tmp-XXXXXX" && break; done'
    )
    if Steps.current:
        # A job in the background needs its folder after its task has ended.
        Steps.current.makes_folder = not (action._task.async_val or settings.DEFAULT_KEEP_REMOTE_FILES)
    made = action._low_level_execute_command(command, sudoable=False)
    if not made["stdout"].startswith("/"):
        raise unreachable(f"Failed to create temporary directory: {made['stderr']}")
    action._cleanup_remote_tmp, action._connection._shell.tmpdir = True, made["stdout"].strip()
    return str(made["stdout"].strip())


def discover_python(action: Any, **_: object) -> str:
    """As drover's own call of a module does, it passes over one that does not start."""
    names = shlex.join(python_candidates() or [])
    command = f'for each in {names}; do "$each" -V >/dev/null 2>&1 && command -v "$each" && break; done'
    return str(
        action._low_level_execute_command(command, sudoable=False)["stdout"].strip() or "/usr/bin/python3"
    )


def new_action(handler: str, task: Any, connection: Any, context: Any, templar: Any) -> Any:
    return plugins.action_loader.get(
        handler,
        task=task,
        connection=connection,
        play_context=context,
        loader=LOADER,
        templar=templar,
        shared_loader_obj=plugins,
        collection_list=task.collections,
    )


def locate(task: Any, search_path: list[str], variables: dict[str, Any]) -> None:
    """Some plugins look in the task's role, or beside its file: the last folder before the play's."""
    file = os.path.join(search_path[-2:][0], "tasks.yml")
    CORE.place_task(task, file)
    if "role_path" in variables:
        task._role = Role()
        task._role._role_path, task._role._role_name = (
            bare(variables["role_path"]),
            bare(variables["role_name"]),
        )


class PluginTask:
    """One run of an action for one host. It is made before the fork, so that its plugin stays loaded."""

    def __init__(self, question: Message, variables: dict[str, Any]) -> None:
        self.question, self.variables = question, variables
        self.delegate = question["place"].get("delegate", [None])[0]
        self.of_runner = variables["ansible_delegated_vars"][self.delegate] if self.delegate else variables
        self.handler = find_handler(question["name"], question["collections"]) or "ansible.legacy.normal"
        self.kind = plugins.action_loader.get(
            self.handler, class_only=True, collection_list=search_list(question["collections"])
        )
        if self.kind is None:
            raise failure(f"there is no action plugin {self.handler}")
        self.has_own_connection = connections.is_a_plugins(question["login"])
        self.is_ansibles_own = str(sys.modules[self.kind.__module__].__file__).startswith(HOME)
        if self.handler.rpartition(".")[2] == "template":
            load_common_plugins()
        self.leaves_no_trace = self.is_ansibles_own and not self.has_own_connection

    def run(self, steps: Steps) -> Any:
        LOADER._FILE_CACHE.clear()
        name = self.handler.rpartition(".")[2]
        NOW.sends_own_text = self.is_ansibles_own and (
            name == "template" or (name == "copy" and "content" in self.question["arguments"])
        )
        NOW.checksum, NOW.copies_stepwise = self.question["checksum"], self.question["copies_stepwise"]
        NOW.examines_briefly = self.leaves_no_trace and not NOW.copies_stepwise
        Steps.current, NOW.sends_whole_modules = (
            steps,
            bool(self.question["async"]) or self.has_own_connection,
        )
        if self.has_own_connection:
            connections.leave_to_ansible()
            steps.pass_point_of_no_return()
        try:
            with self.action() as action:
                returned = action.run(task_vars=self.variables)
                if not isinstance(returned, Mapping):
                    raise failure(f"the plugin returned {type(returned).__name__}, and not a mapping")
                return self.report(CORE.result_of(returned))
        except errors.AnsibleConnectionFailure as error:
            return {"unreachable": True, "msg": explain(error)}
        except Exception as error:
            more = CORE.contribution(error)
            state = "skipped" if isinstance(error, errors.AnsibleActionSkip) else "failed"
            result = {state: True, "msg": explain(error), **plain(more if isinstance(more, Mapping) else {})}
            return {**result, "_drover_raised": True}

    def report(self, result: Mapping[str, Any]) -> Any:
        """The result, with the variables that it sets by their ranks."""
        ranks = {}
        if self.question["includes_variables"] and "ansible_facts" in result:
            ranks = {"facts": {}, "included": result["ansible_facts"]}
        variables = {
            rank: as_written(found) if rank == "included" else plain(found, marked)
            for rank, found in {**ranks, **CORE.variables_set()}.items()
        }
        return {**plain(result), "_drover_variables": variables}

    @contextlib.contextmanager
    def action(self) -> Iterator[Any]:
        question, login = self.question, self.question["login"]
        for variables in (self.variables, self.of_runner):
            variables["ansible_facts"] = copy.copy(variables.get("ansible_facts", {}))
        if question["interpreter"]:
            self.of_runner["ansible_python_interpreter"] = question["interpreter"]
        task = new_task(question["name"], question["collections"])
        locate(task, question["place"]["search_path"], self.variables)
        task.args, task.environment = untrusted(question["arguments"]), [untrusted(question["environment"])]
        task.check_mode, task.diff, task.no_log = question["check_mode"], question["diff"], question["no_log"]
        task.async_val, task.poll = question["async"] or 0, 0
        spellings = ("", "ansible.builtin.", "ansible.legacy.")
        task.module_defaults = [
            {
                start + name: untrusted(given)
                for name, given in question["module_defaults"].items()
                for start in spellings
            }
        ]
        task.delegate_to = self.delegate

        templar = templar_at(question["place"], self.of_runner)
        NOW.connection, context = connections.log_in(login, task, self.of_runner, templar)
        NOW.logged_in_as = None if self.has_own_connection else login["run_as"]
        with CORE.within(task, self.variables), contextlib.closing(NOW.connection):
            NOW.connection = connections.attach(NOW.connection, self.kind, task, login)
            templar = templar_at(question["place"], self.variables)
            action = new_action(self.handler, task, NOW.connection, context, templar)
            try:
                yield action
            except Exception:
                with contextlib.suppress(Exception):
                    action.cleanup()
                raise
            action.cleanup()
