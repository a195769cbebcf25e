"""Shows that an untested version of ansible-core runs a lookup, a module and a plugin."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .channel import Message, as_bytes
from .internals import actions, loaders, state, templates, values
from .internals.steps import Steps

PASSWORD = "the trial's password"
MODULE = """#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"word": {}, "password": {"no_log": True}})
module.exit_json(word=module.params["word"], msg=module.params["password"])
"""


class OwnSteps(Steps):
    """Takes each step at once, on this machine."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def take(self, step: Message) -> tuple[int, bytes, bytes]:
        given = Path(step["file"]).read_bytes() if "file" in step else as_bytes(step.get("stdin") or "")
        environment = {**os.environ, "drover_code": step.get("code") or ""}
        done = subprocess.run(
            step["command"], shell=True, input=given, capture_output=True, cwd=self.folder, env=environment
        )
        return done.returncode, done.stdout, done.stderr


def require(holds: bool, found: object) -> None:
    if not holds:
        raise state.failure(f"it gave {found!r}")


def variables_in(folder: Path) -> dict[str, Any]:
    given = {"inventory_hostname": "trial", "ansible_remote_tmp": str(folder), "word": "tried"}
    return {**values.trusted(given), **values.constants()}


def try_a_lookup(folder: Path) -> None:
    place = {"search_path": [str(folder)]}
    items = templates.answer(
        lambda: templates.look_up("nested", [["{{ word }}"], [1]], "debug", [], place, variables_in(folder))
    )
    require(items == {"value": [["tried", 1]]}, items)


def try_a_module(folder: Path) -> None:
    built = actions.build("drover_trial", [])
    if built is None:
        raise state.failure("its code could not be taken from its wrapper")
    arguments = {**built["arguments"], "word": "tried", "password": PASSWORD, "_ansible_no_log": True}
    _, printed, complaint = OwnSteps(folder).take(
        {
            "command": f'"{sys.executable}" "$drover_code"',
            "code": built["code"],
            "stdin": json.dumps({"ANSIBLE_MODULE_ARGS": arguments}),
        }
    )
    require(b'"tried"' in printed, printed + complaint)
    result = json.loads(printed)
    if PASSWORD in json.dumps(result) and PASSWORD not in result.get("_ansible_new_secrets", []):
        raise state.failure("it neither hides a `no_log` parameter nor names it as a secret")


def try_a_plugin(folder: Path) -> None:
    (folder / "source").write_text("{{ word }}")
    login = "host port user key_file password run_as become_method become_password become_exe become_flags"
    question: Message = {
        **dict.fromkeys(("check_mode", "diff", "includes_variables", "async", "copies_stepwise"), False),
        "checksum": None,
        **{name: {} for name in ("module_defaults", "environment")},
        "name": "ansible.builtin.template",
        "collections": [],
        "arguments": {"src": "source", "dest": str(folder / "made")},
        "no_log": True,
        "interpreter": sys.executable,
        "login": {**dict.fromkeys(login.split()), "connection": "local", "becomes": False},
        "place": {"search_path": [str(folder)]},
    }
    result = actions.PluginTask(question, variables_in(folder)).run(OwnSteps(folder))
    require(result.get("changed") is True and (folder / "made").read_text() == "tried", result)


def hold(shared: Path) -> None:
    """It leaves the process unfit for a project."""
    with tempfile.TemporaryDirectory(dir=shared) as name:
        folder = Path(name)
        (folder / "library").mkdir()
        (folder / "library/drover_trial.py").write_text(MODULE)
        loaders.enter([name])
        for what, attempt in (("lookup", try_a_lookup), ("module", try_a_module), ("plugin", try_a_plugin)):
            try:
                attempt(folder)
            except Exception as error:
                raise state.failure(f"a {what} does not work: {state.explain(error)}") from error
