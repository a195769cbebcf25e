"""Sets Ansible up, and finds its plugins, roles and playbooks by their names."""

from __future__ import annotations

import contextlib
import json
import os
import site
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ansible import constants as settings
from ansible import context
from ansible.parsing import vault
from ansible.playbook.play import Play
from ansible.plugins import loader as plugins
from ansible.release import __version__ as version
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.collection_loader import _collection_finder as finder
from ansible.utils.context_objects import CLIArgs
from ansible.utils.display import Display

from ..channel import as_bytes, as_text
from .releases import CORE
from .state import HOME, LOADER, NOW, search_list

if TYPE_CHECKING:
    from ..channel import Message


def prepare(shared: Path) -> None:
    CORE.prepare()
    use_temporary_folder(settings.DEFAULT_LOCAL_TMP, shared)
    display = Display().display

    def note_or_display(msg: str, *arguments: Any, **keywords: Any) -> None:
        # By now Ansible has applied its settings for warnings, and has left out repeated ones.
        if keywords.get("stderr") and msg.lstrip().startswith(("[WARNING]", "[DEPRECATION WARNING]")):
            NOW.warnings.append(" ".join(msg.split()).removeprefix("[WARNING]: "))
        else:
            display(msg, *arguments, **keywords)

    Display().display = note_or_display


def begin(passwords: list[str], simulated: bool, check: bool, verbosity: int) -> None:
    NOW.simulated, Display().verbosity = simulated, min(verbosity, 1)
    context.CLIARGS = CLIArgs({"check": check})
    secrets = [("default", vault.VaultSecret(as_bytes(password))) for password in passwords]
    LOADER.set_vault_secrets(secrets)
    CORE.begin(secrets)
    decrypt = vault.VaultLib.decrypt_and_get_vault_id

    def decrypt_and_tell(*arguments: Any, **keywords: Any) -> Any:
        opened = decrypt(*arguments, **keywords)
        NOW.conceal(as_text(opened[0]))
        return opened

    vault.VaultLib.decrypt_and_get_vault_id = decrypt_and_tell


def use_temporary_folder(folder: str, shared: Path) -> None:
    """All processes of a helper share the modules that any of them has built."""
    (shared / "built").mkdir(exist_ok=True)
    os.symlink(shared / "built", os.path.join(folder, "ansiballz_cache"))
    settings.DEFAULT_LOCAL_TMP = tempfile.tempdir = folder


def enter(folders: list[str]) -> None:
    """`folders` are those of playbooks and roles that have plugins of their own."""
    if new := [folder for folder in folders if folder not in NOW.folders]:
        NOW.folders += new
        if with_collections := [folder for folder in NOW.folders if os.path.isdir(f"{folder}/collections")]:
            AnsibleCollectionConfig.playbook_paths = with_collections
        for folder in new:
            plugins.add_all_plugin_dirs(folder)


def python_candidates() -> list[str] | None:
    """None if the choice is so intricate that Ansible has to make it."""
    takes_the_first = CORE.takes_first_python and settings.INTERPRETER_PYTHON in ("auto", "auto_silent")
    return list(settings.INTERPRETER_PYTHON_FALLBACK) if takes_the_first else None


def about() -> Message:
    return {
        "version": version,
        "is_legacy": CORE.is_legacy,
        "collections": collections(),
        "has_sites_plugins": any(map(os.path.exists, sites_plugin_folders())),
        "filters_plugins": any(plugins._PLUGIN_FILTERS.values()),
        "interpreter": None
        if settings.INTERPRETER_PYTHON.startswith("auto")
        else settings.INTERPRETER_PYTHON,
        "candidates": python_candidates(),
        "restricted_facts": restricted_facts(),
    }


def restricted_facts() -> Message:
    of_logins = [name for names in settings.MAGIC_VARIABLE_MAPPING.values() for name in names]
    of_results = [*settings.RESTRICTED_RESULT_KEYS, *getattr(settings, "INTERNAL_RESULT_KEYS", ())]
    return {
        "names": [*of_logins, *settings.COMMON_CONNECTION_VARS, *of_results],
        "connections": [Path(path).stem for path in plugins.connection_loader.all(path_only=True)],
    }


def sites_plugin_folders() -> list[str]:
    return [*settings.DEFAULT_MODULE_PATH, *settings.DEFAULT_ACTION_PLUGIN_PATH]


def sources_of_about() -> list[str]:
    """The answer holds until one of these changes, comes or goes."""
    configurations = [os.environ.get("ANSIBLE_CONFIG", "ansible.cfg"), "ansible.cfg", "~/.ansible.cfg"]
    configurations += ["/etc/ansible/ansible.cfg", settings.CONFIG_FILE or "ansible.cfg"]
    paths = [sys.executable, site.getusersitepackages(), f"{HOME}/release.py", *configurations, *sys.path]
    paths += [*sites_plugin_folders(), settings.PLUGIN_FILTERS_CFG or "/etc/ansible/plugin_filters.yml"]
    for root in {*settings.COLLECTIONS_PATHS, *AnsibleCollectionConfig.collection_paths}:
        top = Path(root) if Path(root).name == "ansible_collections" else Path(root, "ansible_collections")
        paths += map(str, [top, *top.glob("*/"), *top.glob("*/*/MANIFEST.json")])
    return [os.path.abspath(os.path.expanduser(path)) for path in paths]


def collections() -> dict[str, str]:
    found: dict[str, str] = {}
    for root in AnsibleCollectionConfig.collection_paths:
        for folder in sorted(Path(root).glob("ansible_collections/*/*/")):
            with contextlib.suppress(OSError, ValueError, KeyError):
                manifest = json.loads((folder / "MANIFEST.json").read_text())
                found.setdefault(
                    f"{folder.parent.name}.{folder.name}", str(manifest["collection_info"]["version"])
                )
    return found


def find_role(name: str, collections: list[str]) -> tuple[str, str] | None:
    """Its folder and its collection."""
    found = finder._get_collection_role_path(name, search_list(collections))
    return found and (str(found[1]), str(found[2]))


def find_playbook(name: str) -> tuple[str, str] | None:
    found = finder._get_collection_playbook_path(name)
    return found and (str(found[1]), str(found[2]))


def collection_of(path: str) -> str | None:
    found: str | None = finder._get_collection_name_from_path(path)
    return found


def find_handler(name: str, collections: list[str]) -> str | None:
    """The action plugin for a task's action. None for a plain module."""
    module = plugins.module_loader.find_plugin_with_context(name, collection_list=search_list(collections))
    if module.resolved and module.action_plugin:
        return str(module.action_plugin)
    # All modules for one kind of network device share the plugin that is named like their first word.
    collection, dot, short_name = name.rpartition(".")
    kind = short_name.split("_")[0]
    names = [name, collection + dot + kind] if kind in settings.NETWORK_GROUP_MODULES else [name]
    where = search_list(collections)
    return next(
        (each for each in names if plugins.action_loader.has_plugin(each, collection_list=where)), None
    )


def resolve(name: str, collections: list[str]) -> Message | None:
    where = search_list(collections)
    contexts = (
        kind.find_plugin_with_context(name, collection_list=where)
        for kind in (plugins.action_loader, plugins.module_loader)
    )
    found = [each for each in contexts if each.resolved]
    if not found:
        return None
    is_builtin = all(str(each.plugin_resolved_path).startswith(HOME) for each in found)
    handler = find_handler(name, collections)
    plugin = handler and plugins.action_loader.get(handler, class_only=True, collection_list=where)
    # A name that is redirected to an action plugin tells that plugin which module is meant.
    full_name = found[-1].resolved_fqcn if found[-1].plugin_resolved_collection else name
    short_name = full_name.removeprefix("ansible.legacy.")
    is_hidden = (
        is_builtin
        and name.startswith("ansible.builtin.")
        and (resolve(name.split(".")[-1], []) or {}).get("is_builtin") is False
    )
    return {
        "name": short_name.removeprefix("ansible.builtin.") if is_builtin and not is_hidden else short_name,
        "is_builtin": is_builtin,
        "is_plain": handler is None,
        "once": bool(getattr(plugin, "BYPASS_HOST_LOOP", False)),
    }


def action_group(name: str) -> list[str]:
    """The actions in a group of `module_defaults`."""
    play = Play()
    _, actions = play._resolve_group(name if name.count(".") >= 2 else f"ansible.builtin.{name}")
    return [action.removeprefix("ansible.builtin.") for action in actions]
