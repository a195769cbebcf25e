"""Lets the plugin `copy`, which `template` calls too, reach its node once for many files.

At first the plugin only says what it would do to the node. That is done by `node_copy.py`, and
then the plugin runs again with the answers. So its arguments, its search for files and its result remain
Ansible's own.
"""

from __future__ import annotations

import base64
import dataclasses
import functools
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar
from unittest import mock

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins import loader as plugins
from ansible.plugins.action import copy, template

from .modules import split_code
from .releases import CORE
from .state import HOME, NOW, serve_under_both_names

# A larger file is sent only to a node that lacks it, and is stored once for all nodes.
MOST_BYTES_OF_A_FILE = 48 << 10
MOST_BYTES_OF_A_JOB = 2 << 20

Result = dict[str, Any]


@dataclasses.dataclass
class Wish:
    """One thing that the plugin would do to the node."""

    # For `node_copy.py`. None if the plugin's own steps must do it.
    entry: dict[str, Any] | None
    by_steps: Callable[[], Result | None]
    # None unless it copies a file.
    size: int | None = None


def prepare() -> None:
    keep_to_the_text_that_was_sent()
    for kind in (copy.ActionModule, template.ActionModule):
        defer_temporary_folder(kind)
        serve_under_both_names(kind)
    run = copy.ActionModule.run

    @functools.wraps(run)
    def run_at_once(action: Any, tmp: Any = None, task_vars: Any = None) -> Any:
        run_plugin = functools.partial(run, action, tmp, task_vars)
        if is_stepwise(action) or type(action) is not copy.ActionModule or is_true(action, "remote_src"):
            return run_plugin()
        if not (is_builtin("copy") and is_builtin("file") and is_builtin("stat")):
            make_temporary_folder(action)
            return run_plugin()
        return Copy(action, task_vars).run(run_plugin)

    copy.ActionModule.run = run_at_once


def keep_to_the_text_that_was_sent() -> None:
    """A text may have a random part or the time. A plugin that runs again goes on with what the node has."""
    checksum = copy.checksum

    def first_checksum(path: str) -> Any:
        if not NOW.sends_own_text:
            return checksum(path)
        NOW.checksum = NOW.checksum or checksum(path)
        return NOW.checksum

    copy.checksum = first_checksum


def defer_temporary_folder(kind: Any) -> None:
    needs_one = kind._early_needs_tmp_path
    kind._early_needs_tmp_path = lambda action: (
        (is_stepwise(action) or type(action) is not kind) and needs_one(action)
    )


def make_temporary_folder(action: Any) -> None:
    if action._connection._shell.tmpdir is None:
        action._make_tmp_path()


def is_true(action: Any, argument: str, default: bool = False) -> bool:
    return bool(boolean(action._task.args.get(argument, default), strict=False))


def is_stepwise(action: Any) -> bool:
    """A diff needs the old content here, and any other connection may have no Python behind it."""
    return NOW.copies_stepwise or NOW.sends_whole_modules or action._task.diff or is_true(action, "raw")


def is_builtin(module: str) -> bool:
    return str(plugins.module_loader.find_plugin(f"ansible.legacy.{module}", mod_type=".py")).startswith(HOME)


def answer_or_note(
    known: list[Result | None], note: Callable[..., None], *arguments: Any, **keywords: Any
) -> Any:
    if known:
        return known.pop()
    note(*arguments, **keywords)
    return {}


class Copy:
    archive_of_file: ClassVar[str | None] = None

    def __init__(self, action: Any, variables: dict[str, Any]) -> None:
        self.action, self.variables = action, variables
        self.copy_file, self.execute_module = action._copy_file, action._execute_module
        self.wishes: list[Wish] = []

    def run(self, run_plugin: Callable[[], Result]) -> Result:
        expand = functools.cache(self.action._remote_expand_user)
        answers: list[Result | None] = []
        while True:
            self.wishes, known = [], list(reversed(answers))
            with mock.patch.multiple(
                self.action,
                _remote_expand_user=expand,
                _copy_file=functools.partial(answer_or_note, known, self.note_file),
                _execute_module=functools.partial(answer_or_note, known, self.note_call),
            ):
                result = run_plugin()
            if not self.wishes:
                return result
            with mock.patch.object(self.action, "_remote_expand_user", expand):
                answers.extend(self.fulfil())

    def note_file(
        self, source: str, name: str, content: Any, _: Any, dest: str, __: Any, follow: bool
    ) -> None:
        def by_steps() -> Any:
            make_temporary_folder(self.action)
            # The plugin removes the file of its `content` itself.
            return self.copy_file(source, name, content, source, dest, self.variables, follow)

        entry, size = None, 0
        if os.path.isfile(source) and (size := os.path.getsize(source)) <= MOST_BYTES_OF_A_FILE:
            real = self.action._loader.get_real_file(source, decrypt=is_true(self.action, "decrypt", True))
            with open(real, "rb") as file:
                packed = base64.b64encode(zlib.compress(file.read(), 1)).decode()
            preserves = self.action._task.args.get("mode") == "preserve"
            own = {"mode": f"0{stat.S_IMODE(os.stat(real).st_mode):03o}"} if preserves else {}
            entry = {"dest": dest, "name": name, "follow": follow, "own": own}
            entry.update(content=packed, checksum=copy.checksum(real))
            self.action._loader.cleanup_tmp_file(real)
        self.wishes.append(Wish(entry, by_steps, size))

    def note_call(self, module_args: dict[str, Any], **keywords: Any) -> None:
        # Which folders the plugin makes depends on the files that it has left alone.
        if self.wishes and self.wishes[0].size is not None and not is_true(self.action, "force", True):
            return
        by_steps = functools.partial(self.execute_module, module_args=module_args, **keywords)
        self.wishes.append(Wish(module_args, by_steps))

    def fulfil(self) -> Iterator[Result | None]:
        """An answer for each wish, up to the first failure."""
        for wishes in self.jobs():
            answers = self.send(wishes) if wishes[0].entry else [wishes[0].by_steps()]
            yield from answers
            if (answers[-1] or {}).get("failed"):
                return

    def jobs(self) -> Iterator[list[Wish]]:
        job: list[Wish] = []
        size = 0
        for wish in self.wishes:
            if job and not (wish.entry and job[0].entry and size + (wish.size or 0) <= MOST_BYTES_OF_A_JOB):
                yield job
                job, size = [], 0
            job.append(wish)
            size += wish.size or 0
        yield job

    def send(self, wishes: list[Wish]) -> list[Result | None]:
        arguments = self.action._task.args
        for_file = {
            name: it for name, it in copy._create_remote_file_args(arguments).items() if name != "src"
        }
        job = {
            "entries": [wish.entry for wish in wishes],
            "for_copy": copy._create_remote_copy_args(arguments),
            "for_file": for_file,
            "force": is_true(self.action, "force", True),
            "is_content": arguments.get("content") is not None,
            "remote_tmp": str(self.action.get_shell_option("remote_tmp", default="~/.ansible/tmp")),
        }
        if Copy.archive_of_file is None:
            _, built = CORE.configure_module(self.action, "ansible.legacy.file", {}, self.variables)
            Copy.archive_of_file = split_code(built)[0]
        with mock.patch.object(NOW, "archive_of_file", Copy.archive_of_file):
            last: Result = self.execute_module(
                "ansible.legacy.copy", {"drover_job": job}, task_vars=self.variables
            )
        # A job that has crashed says nothing of its entries.
        changes = last.pop("drover_changes", [False])
        answers: list[Result | None] = [None if it is None else {"changed": it} for it in changes]
        for place in [place for place, answer in enumerate(answers) if answer][-1:]:
            entry = wishes[place].entry or {}
            if "content" in entry:
                if last.pop("drover_is_from_no_module", False):
                    last = {key: last[key] for key in ("changed", "failed", "msg") if key in last}
                else:
                    last["checksum"] = last.get("checksum") or entry["checksum"]
                last = {"diff": [], **last}
            answers[place] = last
        return answers
