"""ansible-core 2.14 to 2.18, where templates give text, and any text is a template unless it is marked."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable
from typing import Any

from ansible.constants import config
from ansible.executor.task_executor import TaskExecutor
from ansible.executor.task_result import TaskResult
from ansible.parsing.yaml.objects import AnsibleMapping, AnsibleVaultEncryptedUnicode
from ansible.playbook.conditional import Conditional
from ansible.plugins import loader as plugins
from ansible.utils.unsafe_proxy import AnsibleUnsafe, wrap_var

from ..state import LOADER
from .base import NUMBERS, Core, Wrapper


class CopiedOnUse(dict[str, Any]):
    """A template can change a list through `vars`, and the layers serve all hosts."""

    def __init__(self, variables: dict[str, Any]) -> None:
        super().__init__(variables)
        self._copied: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name not in self._copied:
            self[name] = copy.deepcopy(super().__getitem__(name))
            self._copied.add(name)
        return super().__getitem__(name)


class Since214(Core):
    is_legacy = True
    takes_first_python = NUMBERS >= (2, 17)
    omit = f"__omit_place_holder__{os.urandom(20).hex()}"
    sealed_type = AnsibleVaultEncryptedUnicode
    wrapper = Wrapper(b"\n    ZIPDATA = ", b"run_module(mod_name=", b"\n    ANSIBALLZ_PARAMS = ", None)

    def prepare(self) -> None:
        if NUMBERS >= (2, 15):
            plugins.init_plugin_loader()

    def begin(self, vault_secrets: list[Any]) -> None:
        """The loader's passwords are the only ones."""

    def as_data(self, text: str) -> Any:
        return wrap_var(text)

    def as_template(self, text: str) -> Any:
        return text

    def is_template(self, text: str) -> bool:
        return not isinstance(text, AnsibleUnsafe)

    def is_omit(self, value: Any) -> bool:
        return isinstance(value, str) and value == self.omit

    def sealed(self, ciphertext: str) -> Any:
        value = AnsibleVaultEncryptedUnicode(ciphertext)
        value.vault = LOADER._vault
        return value

    def opened(self, text: str, ciphertext: str) -> Any:
        return self.as_data(text)

    def ciphertext_of(self, value: Any) -> str | None:
        return None

    def variable_vars(self, variables: dict[str, Any]) -> dict[str, Any]:
        return CopiedOnUse(variables)

    def evaluate(self, form: str, source: Any, templar: Any) -> Any:
        if form == "condition":
            condition = Conditional(loader=LOADER)
            condition.when = [source]
            return condition.evaluate_conditional(templar, templar.available_variables)
        return templar.template(source if form == "template" else f"{{{{ {source} }}}}")

    def within(self, task: Any, variables: dict[str, Any]) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def executor(self, task: Any, variables: dict[str, Any]) -> Any:
        executor = TaskExecutor.__new__(TaskExecutor)
        vars(executor).update(_task=task, _job_vars=variables, _loader=LOADER, _shared_loader_obj=plugins)
        return executor

    def place_task(self, task: Any, file: str, line: int = 1) -> None:
        task._ds = AnsibleMapping()
        task._ds.ansible_pos = (file, line, 1)

    def load_callbacks(self, manager: Any) -> list[Any]:
        manager.load_callbacks()
        return [manager._stdout_callback, *manager._callback_plugins]

    def send_callback(self, manager: Any, plugin: Any, method: str, arguments: Any, keywords: Any) -> None:
        manager._stdout_callback, manager._callback_plugins = plugin, []
        manager.send_callback(method, *arguments, **keywords)

    def task_result(self, host: Any, task: Any, result: dict[str, Any]) -> Any:
        return TaskResult(host, task, result, task.dump_attrs())

    def connection_variables(self, connection: Any, variables: dict[str, Any], templar: Any) -> Any:
        known = config.get_plugin_vars("connection", connection._load_name)
        start = f"ansible_{getattr(connection, 'extras_prefix', connection._load_name)}_"
        others = [name for name in variables if name.startswith(start) and name not in known]
        return {
            **{name: templar.template(variables[name]) for name in known if name in variables},
            "_extras": {
                name: templar.template(variables[name]) for name in others if connection.allow_extras
            },
        }

    def configure_module(
        self, action: Any, name: str, arguments: dict[str, Any], variables: dict[str, Any]
    ) -> tuple[str, bytes]:
        _, shebang, data, _ = action._configure_module(name, arguments, variables)
        return shebang, data

    def with_module_data(self, built: Any, change: Callable[[bytes], bytes]) -> Any:
        return change(built[0]), *built[1:]

    def contribution(self, error: Exception) -> Any:
        return getattr(error, "result", None)

    def has_cached(self, cache: Any, host: str) -> bool:
        return host in cache
