"""The connections that plugins get. `ssh` and `local` lead through drover, and any other is Ansible's own."""

from __future__ import annotations

import importlib.util
import os
import shlex
import sys
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from ansible import constants as settings
from ansible import errors
from ansible.executor import task_executor
from ansible.playbook.play_context import PlayContext
from ansible.plugins import get_plugin_class
from ansible.plugins import loader as plugins

from .modules import split_code
from .releases import CORE
from .state import NOW, failure, serve_under_both_names
from .steps import Steps
from .values import bare

if TYPE_CHECKING:
    from ..channel import Message

# These load without their library, and fail only once they connect.
# Each has its package, and the modules that will do.
LIBRARIES = {
    "winrm": ("pywinrm", ["winrm"]),
    "psrp": ("pypsrp", ["pypsrp"]),
    "netconf": ("ncclient", ["ncclient"]),
    "network_cli": ("ansible-pylibssh or paramiko", ["pylibsshext", "paramiko"]),
}
# What drover has replaced in Ansible's classes, each with what was there.
REPLACED: list[tuple[type, str, Any]] = []


def replace(kind: type, **attributes: Any) -> None:
    for name, value in attributes.items():
        REPLACED.append((kind, name, getattr(kind, name, None)))
        setattr(kind, name, value)


def leave_to_ansible() -> None:
    """A collection's connection may build on `ssh` or `local`, and must reach its own node through them."""
    for kind, name, original in REPLACED:
        setattr(kind, name, original)


def prepare(shared: Path) -> None:
    NOW.helper_name = shared.name
    for kind in ("ssh", "local"):
        connection = plugins.connection_loader.get(kind, class_only=True)
        lead_through_drover(connection)
        serve_under_both_names(connection)


def is_a_plugins(login: Message) -> bool:
    return login["connection"] not in ("ssh", "local")


def check(name: str) -> None:
    if plugins.connection_loader.get(name, class_only=True) is None:
        raise failure(f"ansible-core has no connection `{name}`; check that its collection is installed")
    package, modules = LIBRARIES.get(name.rpartition(".")[2], ("", []))
    if modules and not any(map(importlib.util.find_spec, modules)):
        raise failure(f"the connection `{name}` needs the Python package {package} for {sys.executable}")


def lead_through_drover(connection: Any) -> None:
    """Ansible's own class keeps its options, which plugins read, and loses all that would reach a machine."""

    def steps() -> Steps:
        if Steps.current is None:
            raise failure("only an action plugin can use a connection")
        return Steps.current

    def is_here(self: Any) -> bool:
        return bool(self.transport == "local" and NOW.connection.transport != "local")

    def exec_command(
        self: Any, cmd: str, in_data: bytes | None = None, sudoable: bool = True
    ) -> tuple[int, bytes, bytes]:
        # drover's shell runs it, so that it is in no process list.
        if cmd.startswith("/bin/sh -c ") and len(words := shlex.split(cmd)) == 3:
            cmd = words[2].removesuffix(" && sleep 0")
        elif cmd.startswith(f"{self._play_context.executable} -c ") and len(words := shlex.split(cmd)) == 3:
            reader = shlex.quote('eval "unset drover_line; $drover_line"')
            cmd = f"drover_line={shlex.quote(words[2])} {words[0]} -c {reader}"
        code, stdin = split_code(in_data.encode() if isinstance(in_data, str) else in_data)
        return steps().execute(bare(cmd), stdin, code, is_here(self))

    def put_file(self: Any, in_path: str, out_path: str) -> None:
        if not os.path.exists(in_path):
            raise errors.AnsibleFileNotFound(f"file or module does not exist: {in_path}")
        steps().put(bare(os.fsdecode(in_path)), bare(os.fsdecode(out_path)), is_here(self))

    def fetch_file(self: Any, in_path: str, out_path: str) -> None:
        steps().fetch(bare(os.fsdecode(in_path)), bare(os.fsdecode(out_path)), is_here(self))

    replace(
        connection,
        exec_command=exec_command,
        put_file=put_file,
        fetch_file=fetch_file,
        **dict.fromkeys(("_connect", "close", "reset"), lambda self: self),
        always_pipeline_modules=property(lambda _: not NOW.sends_whole_modules),
        is_pipelining_enabled=lambda *_, **__: not NOW.sends_whole_modules,
    )


def log_in(login: Message, task: Any, variables: dict[str, Any], templar: Any) -> tuple[Any, Any]:
    """The connection and its context. `variables` are those of the host on which the task runs."""
    for name in ("host", "port", "user"):
        if login[name] is not None:
            variables.setdefault(f"ansible_{name}", login[name])
    variables["ansible_connection"] = login["connection"]
    variables.setdefault("ansible_host", variables["inventory_hostname"])

    context = PlayContext()
    context.connection, context.private_key_file = login["connection"], login["key_file"]
    context.remote_addr = login["host"] or templar.template(variables["ansible_host"])
    context.port, context.remote_user, context.password = login["port"], login["user"], login["password"]
    context.become, context.become_user = login["becomes"], login["run_as"]
    context.become_method, context.become_pass = login["become_method"], login["become_password"]
    context.check_mode, context.diff, context.no_log = task.check_mode, task.diff, task.no_log
    context.executable = templar.template(variables.get("ansible_shell_executable")) or context.executable
    if not is_a_plugins(login):
        return connect(login["connection"], task, context, variables, templar), context

    context.remote_user = context.remote_user or templar.template(variables.get("ansible_ssh_user"))
    context.network_os = templar.template(variables.get("ansible_network_os"))
    context.shell = templar.template(variables.get("ansible_shell_type"))
    connection = connect(login["connection"], task, context, variables, templar, owner_of(login))
    if login["becomes"]:
        connection.set_become_plugin(become_plugin(login, variables, templar))
    if getattr(connection, "_remote_is_local", False):
        variables.setdefault("ansible_python_interpreter", sys.executable)
    return connection, context


def owner_of(login: Message) -> int:
    """Ansible keeps a persistent connection for each process id. All processes of a helper go by this one."""
    return zlib.crc32(f"{NOW.helper_name} {login['resets']}".encode())


def connect(
    kind: str, task: Any, context: Any, variables: dict[str, Any], templar: Any, owner: int = 0
) -> Any:
    # Many plugins of collections still name `new_stdin`, so every version passes it.
    connection = plugins.connection_loader.get(
        kind, context, new_stdin=None, task_uuid=task._uuid, ansible_playbook_pid=str(owner)
    )
    if connection is None:
        raise failure(f"the connection `{kind}` is not installed")
    names = ("timeout", "remote_user", "password", "port", "private_key_file")
    keywords = {name: value for name in names if (value := getattr(context, name)) is not None}
    connection.set_options(keywords, CORE.connection_variables(connection, variables, templar))
    parts = [("shell", connection._shell)]
    if (part := getattr(connection, "_sub_plugin", None)) and part.get("type") != "external":
        parts.append((get_plugin_class(part["obj"]), part["obj"]))
    if part := getattr(connection, "ssh_type_conn", None):
        parts.append(("connection", part))
    for part_kind, part in parts:
        part.set_options(keywords, option_variables(part_kind, part, variables, templar))
    return connection


def become_plugin(login: Message, variables: dict[str, Any], templar: Any) -> Any:
    plugin = plugins.become_loader.get(login["become_method"])
    if plugin is None:
        raise failure(f"ansible-core has no `become_method` {login['become_method']}")
    given = {
        "become_user": login["run_as"],
        "become_pass": login["become_password"],
        "become_exe": login["become_exe"],
        "become_flags": login["become_flags"],
    }
    keywords = {name: value for name, value in given.items() if value is not None}
    plugin.set_options(keywords, option_variables("become", plugin, variables, templar))
    return plugin


def option_variables(kind: str, plugin: Any, variables: dict[str, Any], templar: Any) -> dict[str, Any]:
    names = settings.config.get_plugin_vars(kind, plugin._load_name)
    return {name: templar.template(variables[name]) for name in names if name in variables}


def attach(connection: Any, action: type, task: Any, login: Message) -> Any:
    """Gives a persistent connection its process, which Ansible starts unless an earlier task has."""
    is_wanted = connection.supports_persistence and settings.USE_PERSISTENT_CONNECTIONS
    if not is_a_plugins(login) or not (connection.force_persistence or is_wanted):
        return connection
    context = connection._play_context
    if not getattr(action, "_requires_connection", True):
        return plugins.connection_loader.get("local", context, new_stdin=None)
    context.timeout = connection.get_option("persistent_command_timeout")
    # Before 2.16 Ansible looks for its program only beside its own, and on PATH.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    with mock.patch("os.getppid", lambda: owner_of(login)), mock.patch.dict(os.environ, PATH=path):
        connection._socket_path = task_executor.start_connection(
            context, connection.get_options(), task._uuid
        )
    return connection
