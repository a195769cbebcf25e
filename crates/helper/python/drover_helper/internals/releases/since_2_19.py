"""ansible-core 2.19 and 2.20, which have a new engine for templates, and tags on values."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import os
import sys
import traceback
import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import ansible.template
from ansible import errors
from ansible._internal._datatag._tags import Origin, VaultedValue
from ansible._internal._task import TaskContext
from ansible._internal._templating._engine import TemplateEngine
from ansible._internal._templating._utils import Omit
from ansible._internal._yaml._dumper import AnsibleDumper
from ansible.executor import task_result
from ansible.executor.task_executor import TaskExecutor
from ansible.module_utils._internal import _messages, _stack
from ansible.module_utils.common.text.converters import to_text
from ansible.parsing import vault
from ansible.plugins import loader as plugins

from ...channel import as_bytes
from ..state import LOADER
from . import templates_2_19
from .base import Core, Wrapper


def node_for_password(dumper: Any, value: Any) -> Any:
    """None unless it is from the filter `vault`, whose `wrap_object` marks the password and not the text."""
    mark = VaultedValue.get_tag(value) if isinstance(value, str) else None
    if mark is None:
        return None
    # It also spells the ciphertext as Python spells bytes, which nothing could read.
    ciphertext = ast.literal_eval(mark.ciphertext) if mark.ciphertext.startswith("b'") else mark.ciphertext
    try:
        vault.VaultLib([("default", vault.VaultSecret(as_bytes(value)))]).decrypt(ciphertext)
    except errors.AnsibleError:
        return None
    return dumper.represent_scalar("!vault", to_text(ciphertext), style="|")


def stack_without_source() -> list[inspect.FrameInfo]:
    """A deprecation looks for its caller. Finding each frame's source would cost 0.1 s in each fork."""
    return [
        inspect.FrameInfo(frame, frame.f_code.co_filename, line, frame.f_code.co_name, None, None)
        for frame, line in traceback.walk_stack(sys._getframe(1))
    ]


class Since219(Core):
    is_legacy = False
    takes_first_python = True
    omit = Omit
    sealed_type = vault.EncryptedString
    wrapper = Wrapper(b"\nzip_data=", b"\nmodule_fqn=", b"\nparams=", b"\nprofile=")

    def prepare(self) -> None:
        plugins.init_plugin_loader()
        templates_2_19.prepare()
        _stack._inspect = types.SimpleNamespace(stack=stack_without_source)
        self.choose_what_yaml_has_of_vault()

    def choose_what_yaml_has_of_vault(self) -> None:
        """The text, as drover's own `to_yaml` and later versions write it, but never a password."""
        encrypted = AnsibleDumper.get_node_from_ciphertext

        def get_node_from_ciphertext(dumper: Any, value: Any) -> Any:
            return node_for_password(dumper, value) if isinstance(value, str) else encrypted(dumper, value)

        AnsibleDumper.get_node_from_ciphertext = get_node_from_ciphertext

    def begin(self, vault_secrets: list[Any]) -> None:
        vault.VaultSecretsContext.initialize(vault.VaultSecretsContext(vault_secrets))

    def as_data(self, text: str) -> Any:
        return text

    def as_template(self, text: str) -> Any:
        return ansible.template.trust_as_template(text)

    def is_template(self, text: str) -> bool:
        return bool(ansible.template.is_trusted_as_template(text))

    def is_omit(self, value: Any) -> bool:
        return value is Omit

    def sealed(self, ciphertext: str) -> Any:
        return vault.EncryptedString(ciphertext=ciphertext)

    def opened(self, text: str, ciphertext: str) -> Any:
        return VaultedValue(ciphertext=ciphertext).tag(text)

    def ciphertext_of(self, value: Any) -> str | None:
        return None if type(value) is str else vault.VaultHelper.get_ciphertext(value, with_tags=False)

    def variable_vars(self, variables: dict[str, Any]) -> dict[str, Any]:
        return dict(variables)

    def evaluate(self, form: str, source: Any, templar: Any) -> Any:
        ways = {
            "template": templar.template,
            "expression": templar.evaluate_expression,
            "condition": templar.evaluate_conditional,
        }
        try:
            return ways[form](source)
        except errors.AnsibleValueOmittedError:
            return Omit

    def within(self, task: Any, variables: dict[str, Any]) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = TaskContext(task)
        return context

    def executor(self, task: Any, variables: dict[str, Any]) -> Any:
        executor = TaskExecutor.__new__(TaskExecutor)
        vars(executor).update(_task=task, _job_vars=variables, _loader=LOADER, _shared_loader_obj=plugins)
        executor._task_templar = TemplateEngine(loader=LOADER, variables=variables)
        return executor

    def place_task(self, task: Any, file: str, line: int = 1) -> None:
        task._origin = Origin(path=os.path.abspath(file), line_num=line)

    def load_callbacks(self, manager: Any) -> list[Any]:
        manager.load_callbacks()
        return list(manager._callback_plugins)

    def send_callback(self, manager: Any, plugin: Any, method: str, arguments: Any, keywords: Any) -> None:
        manager._callback_plugins = [plugin]
        manager.send_callback(method, *arguments, **keywords)

    def task_result(self, host: Any, task: Any, result: dict[str, Any]) -> Any:
        if "warnings" in result:
            result["warnings"] = [
                _messages.WarningSummary(event=_messages.Event(msg=it)) for it in result["warnings"]
            ]
        return task_result._RawTaskResult(host, task, result, task.dump_attrs())

    def connection_variables(self, connection: Any, variables: dict[str, Any], templar: Any) -> Any:
        return connection._resolve_option_variables(variables, templar)

    def configure_module(
        self, action: Any, name: str, arguments: dict[str, Any], variables: dict[str, Any]
    ) -> tuple[str, bytes]:
        built, _ = action._configure_module(name, arguments, variables)
        return built.shebang, built.b_module_data

    def with_module_data(self, built: Any, change: Callable[[bytes], bytes]) -> Any:
        return dataclasses.replace(built, b_module_data=change(built.b_module_data))

    def contribution(self, error: Exception) -> Any:
        return getattr(error, "result_contribution", None)

    def has_cached(self, cache: Any, host: str) -> bool:
        return bool(cache.contains(host))
