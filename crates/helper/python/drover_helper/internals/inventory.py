"""Inventory plugins, vars plugins and the cache of facts."""

from __future__ import annotations

import codecs
import functools
import os
from typing import TYPE_CHECKING, Any
from unittest import mock

from ansible import constants as settings
from ansible.errors import AnsibleError
from ansible.inventory.group import Group
from ansible.inventory.host import Host
from ansible.inventory.manager import InventoryManager
from ansible.plugins import loader as plugins
from ansible.utils.display import Display
from ansible.vars import plugins as vars_plugins
from ansible.vars.manager import VariableManager

from .releases import CORE
from .state import LOADER, explain, failure
from .values import as_written, plain

if TYPE_CHECKING:
    from ..channel import Message


class StrictInventory(InventoryManager):  # type: ignore[misc]
    """A source that cannot be read is an error, where Ansible would go on without its hosts."""

    def parse_source(self, source: str, cache: bool = False) -> bool:
        is_parsed: bool = super().parse_source(source, cache)
        # A folder with no source in it has no hosts to lose.
        if not is_parsed and not os.path.isdir(source):
            raise AnsibleError(f"Completely failed to parse inventory source {source}")
        return is_parsed


def listing(sources: list[str]) -> Message:
    settings.INVENTORY_UNPARSED_IS_FAILED = True
    LOADER._FILE_CACHE.clear()
    warnings: list[str] = []
    read = LOADER._get_file_contents

    def read_without_mark(path: str) -> Any:
        content, *rest = read(path)
        return content.removeprefix(codecs.BOM_UTF8), *rest

    def note(msg: object, exception: BaseException | None = None, *_: object, **__: object) -> None:
        warnings.append(f"{msg} {explain(exception) if isinstance(exception, BaseException) else ''}".strip())

    # Why a plugin has turned a source down is only in a warning.
    listening = mock.patch.multiple(Display(), warning=note, error_as_warning=note, create=True)
    with listening, mock.patch.object(LOADER, "_get_file_contents", read_without_mark):
        try:
            inventory = StrictInventory(LOADER, sources)
        except Exception as error:
            raise failure("\n".join([explain(error), *warnings])) from None

    def host(host: Any) -> Any:
        own = {
            name: value
            for name, value in host.vars.items()
            if name not in ("inventory_file", "inventory_dir")
        }
        source = host.vars.get("inventory_file") or ""
        return [host.name, as_written(own), source if source.startswith("/") else ""]

    def group(group: Any) -> Message:
        hosts, children = ([each.name for each in members] for members in (group.hosts, group.child_groups))
        return {
            "hosts": hosts,
            "children": children,
            "vars": as_written(group.vars),
            "priority": group.priority,
        }

    return {
        "hosts": [host(each) for each in inventory.hosts.values()],
        "groups": {name: group(each) for name, each in inventory.groups.items()},
    }


def plugin_variables(folder: str, groups: list[str], hosts: list[str]) -> list[Message]:
    """drover itself reads `group_vars` and `host_vars`."""
    # Newer versions look for plugins only if none has been loaded yet.
    getattr(vars_plugins, "_prime_vars_loader", lambda: None)()
    type(plugins.vars_loader.get("ansible.builtin.host_group_vars")).get_vars = lambda *_, **__: {}
    type(plugins.vars_loader.get("host_group_vars")).get_vars = lambda *_, **__: {}

    def of(entity: Any) -> Any:
        return as_written(
            {
                name: value
                for stage in ("inventory", "task")
                for name, value in vars_plugins.get_vars_from_path(LOADER, folder, [entity], stage).items()
            }
        )

    return [
        {name: found for name in names if (found := of(kind(name)))}
        for kind, names in ((Group, groups), (Host, hosts))
    ]


@functools.cache
def facts_manager() -> Any:
    return VariableManager(loader=LOADER)


def cached_facts(hosts: list[str], flush: bool) -> Message:
    cache, found = facts_manager()._fact_cache, {}
    for host in hosts:
        if flush:
            facts_manager().clear_facts(host)
        elif CORE.has_cached(cache, host):
            found[host] = plain(cache.get(host))
    return found


def cache_facts(host: str, facts: dict[str, Any]) -> None:
    # Another process may have written since this one last read.
    facts_manager.cache_clear()
    facts_manager().set_host_facts(host, facts)
