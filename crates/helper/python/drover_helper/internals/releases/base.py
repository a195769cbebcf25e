"""What the rest of the helper may ask of any version."""

from __future__ import annotations

import abc
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ansible.release import __version__ as version

NUMBERS = tuple(int(part) for part in re.findall(r"\d+", version)[:3])


class Wrapper(NamedTuple):
    """What precedes each part of a Python module in the program that Ansible wraps around it."""

    archive: bytes
    module: bytes
    parameters: bytes
    profile: bytes | None


class Core(abc.ABC):
    # Its templates give text.
    is_legacy: bool
    # Interpreter discovery takes the first Python that a node has, whatever its distribution is.
    takes_first_python: bool
    omit: Any
    # The type of a `!vault` value that has not been opened.
    sealed_type: type
    wrapper: Wrapper

    @abc.abstractmethod
    def prepare(self) -> None:
        """Once, before any plugin is loaded."""

    @abc.abstractmethod
    def begin(self, vault_secrets: list[Any]) -> None:
        """Once, when drover has told its passwords."""

    @abc.abstractmethod
    def as_data(self, text: str) -> Any: ...

    @abc.abstractmethod
    def as_template(self, text: str) -> Any: ...

    @abc.abstractmethod
    def is_template(self, text: str) -> bool:
        """Whether Ansible would evaluate it."""

    @abc.abstractmethod
    def is_omit(self, value: Any) -> bool: ...

    @abc.abstractmethod
    def sealed(self, ciphertext: str) -> Any: ...

    @abc.abstractmethod
    def opened(self, text: str, ciphertext: str) -> Any:
        """Text with the mark that it is from Vault."""

    @abc.abstractmethod
    def ciphertext_of(self, value: Any) -> str | None:
        """None unless it has that mark."""

    @abc.abstractmethod
    def variable_vars(self, variables: dict[str, Any]) -> dict[str, Any]:
        """The value of `vars`."""

    @abc.abstractmethod
    def evaluate(self, form: str, source: Any, templar: Any) -> Any: ...

    @abc.abstractmethod
    def within(self, task: Any, variables: dict[str, Any]) -> AbstractContextManager[Any]:
        """Plugins and lookups need this around them."""

    @abc.abstractmethod
    def executor(self, task: Any, variables: dict[str, Any]) -> Any:
        """A `TaskExecutor` that is just good enough to list the items of a loop."""

    @abc.abstractmethod
    def place_task(self, task: Any, file: str, line: int = 1) -> None: ...

    @abc.abstractmethod
    def load_callbacks(self, manager: Any) -> list[Any]:
        """The plugins that a `TaskQueueManager` would use."""

    @abc.abstractmethod
    def send_callback(self, manager: Any, plugin: Any, method: str, arguments: Any, keywords: Any) -> None:
        """To that one plugin."""

    @abc.abstractmethod
    def task_result(self, host: Any, task: Any, result: dict[str, Any]) -> Any:
        """As `send_callback` takes it."""

    @abc.abstractmethod
    def connection_variables(self, connection: Any, variables: dict[str, Any], templar: Any) -> Any: ...

    @abc.abstractmethod
    def configure_module(
        self, action: Any, name: str, arguments: dict[str, Any], variables: dict[str, Any]
    ) -> tuple[str, bytes]:
        """The module's first line, and all of it."""

    @abc.abstractmethod
    def with_module_data(self, built: Any, change: Callable[[bytes], bytes]) -> Any:
        """`built` is what `modify_module` gives."""

    def secrets_for(self, parameters: str) -> list[str]:
        """Those that a module with these parameters is to keep out of its node's log."""
        return []

    def result_of(self, returned: Mapping[str, Any]) -> Mapping[str, Any]:
        """What the task makes of a plugin's result."""
        return returned

    def variables_set(self) -> Mapping[str, Mapping[str, Any]]:
        """Those that the running plugin has set beside its result, by drover's names for their ranks."""
        return {}

    @abc.abstractmethod
    def contribution(self, error: Exception) -> Any:
        """What an error adds to its task's result, if that is a mapping."""

    @abc.abstractmethod
    def has_cached(self, cache: Any, host: str) -> bool: ...
