"""ansible-core 2.22, where modules and plugins register secrets, and leave hiding them to the controller."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from ansible._internal._task import TaskContext
from ansible.module_utils._internal._secrets import _secret_masker as masker

from ..state import NOW
from .since_2_21 import Since221


class Since222(Since221):
    def begin(self, vault_secrets: list[Any]) -> None:
        """From here on drover's mask and Ansible's know each other's secrets."""
        super().begin(vault_secrets)
        register, mask = masker.register_secret_texts, masker.mask_string

        def register_and_tell(secrets: Iterable[str], /) -> None:
            if secrets := list(secrets):
                NOW.declare(secrets)
                register(secrets)

        def learn_and_mask(text: str, /, **keywords: Any) -> Any:
            # Without the lock it is called by a signal's handler, in the middle of anything.
            if text and keywords.get("acquire_lock", True):
                register(NOW.secrets_in(text, False))
            return mask(text, **keywords)

        masker.register_secret_texts, masker.mask_string = register_and_tell, learn_and_mask
        masker.secrets_in_json = lambda parameters: frozenset(self.secrets_for(parameters))

    def secrets_for(self, parameters: str) -> list[str]:
        # A plugin that is run again must send the same bytes, so the secrets found since do not count.
        return NOW.secrets_in(parameters, True)

    @contextlib.contextmanager
    def within(self, task: Any, variables: dict[str, Any]) -> Iterator[None]:
        with super().within(task, variables):
            # This process outlives the task, and would keep one of these for each.
            TaskContext.current()._new_secrets.unregister()
            yield
