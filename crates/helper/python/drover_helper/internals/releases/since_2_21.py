"""ansible-core 2.21, where a task's context has its variables, and results have a class."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NoReturn

from ansible._internal._task import (
    HostTaskResult,
    PendingChanges,
    TaskContext,
    UnifiedTaskResult,
    VariableLayer,
)
from ansible._internal._yaml._dumper import AnsibleDumper, VaultBehaviors, VaultDecryptionContext
from ansible.executor.task_executor import TaskExecutor
from ansible.plugins.action import ActionBase

from ..state import LOADER, failure
from .since_2_19 import Since219, node_for_password

RANKS = {
    VariableLayer.CACHEABLE_FACT: "facts",
    VariableLayer.INCLUDE_VARS: "included",
    VariableLayer.EPHEMERAL_FACT: "set",
    VariableLayer.REGISTER_VARS: "registered",
}


def refuse_change_of_inventory(*_: object, **__: object) -> NoReturn:
    raise failure("a plugin cannot change the inventory under drover; use an `add_host` or a `group_by` task")


def unified(result: dict[str, Any], is_loop: bool = False) -> Any:
    items = result.pop("results") if is_loop else None
    made = UnifiedTaskResult.from_action_result_dict(result)
    if items is not None:
        made.loop_results = [unified(item) for item in items]
    return made


class Since221(Since219):
    def prepare(self) -> None:
        super().prepare()
        ActionBase.add_host = ActionBase.add_group = refuse_change_of_inventory

    def choose_what_yaml_has_of_vault(self) -> None:
        """What `vault_behavior` asks for, but never a password."""
        represent = AnsibleDumper.represent_vaulted_value

        def represent_vaulted_value(dumper: Any, value: Any) -> Any:
            wish = VaultDecryptionContext.current(optional=True)
            may_be_written = not wish or wish.vault_behavior not in (
                VaultBehaviors.redact,
                VaultBehaviors.fail,
            )
            return (may_be_written and node_for_password(dumper, value)) or represent(dumper, value)

        AnsibleDumper.represent_vaulted_value = represent_vaulted_value

    def within(self, task: Any, variables: dict[str, Any]) -> AbstractContextManager[Any]:
        # drover has the task's results, so its `_task` stays.
        own = {"_task": variables["_task"]} if "_task" in variables else {}
        context = TaskContext.create(task, variables, variables.get("inventory_hostname", ""))
        variables.update(own)
        context.pending_changes = PendingChanges()
        manager: AbstractContextManager[Any] = context
        return manager

    def executor(self, task: Any, variables: dict[str, Any]) -> Any:
        executor = TaskExecutor.__new__(TaskExecutor)
        executor._loader = LOADER
        return executor

    def result_of(self, returned: Mapping[str, Any]) -> Mapping[str, Any]:
        result: Mapping[str, Any] = UnifiedTaskResult.from_action_result_dict(dict(returned)).as_result_dict()
        return result

    def task_result(self, host: Any, task: Any, result: dict[str, Any]) -> Any:
        return HostTaskResult(
            host=host, task=task, utr=unified(result, bool(task.loop) and "results" in result)
        )

    def variables_set(self) -> Mapping[str, Mapping[str, Any]]:
        layers = TaskContext.current().pending_changes.register_host_variables
        return {RANKS[layer]: variables for layer, variables in layers.items()}

    def contribution(self, error: Exception) -> Any:
        return UnifiedTaskResult._create_from_exception(
            error, accept_result_contribution=True, source_is_module=False
        ).as_result_dict()
