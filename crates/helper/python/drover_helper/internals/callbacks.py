"""Callback plugins. A process of their own tells them what drover's journal has."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from ansible import constants as settings
from ansible import context
from ansible.executor.stats import AggregateStats
from ansible.executor.task_queue_manager import TaskQueueManager
from ansible.playbook.included_file import IncludedFile
from ansible.playbook.play_context import PlayContext
from ansible.utils.context_objects import CLIArgs
from ansible.utils.display import Display

from ..channel import as_text
from . import stand_ins
from .clock import Clock
from .releases import CORE
from .state import LOADER, failure
from .values import untrusted

if TYPE_CHECKING:
    from ..channel import Message

# After a takeover, the others hear the whole run again, since their reports need it.
HEAR_ONLY_ONCE = ("notification", "stdout")
# drover's names for the counts of a recap, where Ansible has others.
COUNTS = {"failed": "failures", "unreachable": "dark"}


class Callbacks:
    """Each kind of notice has a method."""

    def __init__(self, notices: list[Message]) -> None:
        if not notices or notices[0]["kind"] != "start":
            raise failure("the process of the callback plugins has ended")
        start = notices[0]
        self.streams = {name: tempfile.TemporaryFile(buffering=0) for name in ("stdout", "stderr")}  # noqa: SIM115
        for number, file in enumerate(self.streams.values(), 1):
            os.dup2(file.fileno(), number)
        # Their warnings are printed, like all else that they say.
        del Display().display
        Display().verbosity = start["arguments"]["verbosity"]
        context.CLIARGS = CLIArgs(start["arguments"])
        self.clock, self.stats, self.file = Clock(start["at"]), AggregateStats(), start["file"]
        self.shows_stdout_callback, self.is_repeat = start["shows_stdout_callback"], False
        self.variables: Callable[[], dict[str, Any]] = dict
        self.play: Any = None
        self.tasks: dict[int, Any] = {}
        self.manager = TaskQueueManager.__new__(TaskQueueManager)
        vars(self.manager).update(
            _callback_plugins=[],
            _callbacks_loaded=False,
            _callback_lock=threading.Lock(),
            _stdout_callback=settings.DEFAULT_STDOUT_CALLBACK,
            _stdout_callback_name=settings.DEFAULT_STDOUT_CALLBACK,
            _run_additional_callbacks=True,
            _run_tree=False,
            _loader=LOADER,
            _variable_manager=mock.Mock(_extra_vars={}),
        )
        # Some note the time when they are loaded.
        with mock.patch("time.time", self.clock.read):
            self.plugins = CORE.load_callbacks(self.manager)
        for plugin in self.plugins:
            self.clock.lend_to(plugin)

    def tell(self, notices: list[Message], variables: Callable[[], dict[str, Any]]) -> Message:
        """Gives what the plugins have printed."""
        self.variables = variables
        for notice in notices:
            self.clock.seconds, self.is_repeat = notice["at"], notice["is_repeat"]
            getattr(self, f"on_{notice['kind']}")(notice)
        sys.stdout.flush()
        sys.stderr.flush()
        printed = {}
        for name, file in self.streams.items():
            file.seek(0)
            printed[name] = as_text(file.read())
            file.seek(0)
            file.truncate()
        return printed

    def send(self, method: str, *arguments: Any, is_for_all: bool = False, **keywords: Any) -> None:
        for plugin in list(self.plugins):
            kind = getattr(plugin, "CALLBACK_TYPE", "")
            if self.is_repeat and kind in HEAR_ONLY_ONCE and not is_for_all:
                continue
            # One whose place drover takes still writes the file of `log_path`.
            is_muted = self.is_repeat or (kind == "stdout" and not self.shows_stdout_callback)
            try:
                with contextlib.ExitStack() as muting:
                    if is_muted:
                        muting.enter_context(contextlib.redirect_stdout(io.StringIO()))
                        muting.enter_context(contextlib.redirect_stderr(io.StringIO()))
                    CORE.send_callback(self.manager, plugin, method, arguments, keywords)
            except (SystemExit, AssertionError) as error:
                self.plugins.remove(plugin)
                Display().warning(
                    f"the callback {plugin._load_name} cannot end a run under drover: {error!r}"
                )

    def on_start(self, notice: Message) -> None:
        self.send("v2_playbook_on_start", stand_ins.playbook(notice), is_for_all=True)

    def on_play(self, notice: Message) -> None:
        self.play, self.tasks = stand_ins.play(notice, stand_ins.VariableReader(lambda: self.variables())), {}
        for plugin in self.plugins:
            plugin.set_play_context(PlayContext(self.play))
        self.send("v2_playbook_on_play_start", self.play, is_for_all=True)
        if self.play.vars:
            Display().warning(f"a callback has changed the play's variables, but {stand_ins.READ_ONLY}")
        if notice["is_idle"]:
            self.send("v2_playbook_on_no_hosts_matched")

    def on_task(self, notice: Message) -> None:
        task = self.tasks.get(notice["task"]) or stand_ins.task(untrusted(notice), self.play)
        self.tasks[notice["task"]] = task
        if notice["is_handler"]:
            self.send("v2_playbook_on_handler_task_start", task)
        else:
            self.send("v2_playbook_on_task_start", task, is_conditional=False)

    def on_host(self, notice: Message) -> None:
        self.send("v2_runner_on_start", stand_ins.host(notice["host"]), self.tasks[notice["task"]])

    def result(self, notice: Message) -> Any:
        task = self.tasks[notice["task"]].copy(exclude_parent=True, exclude_tasks=True)
        task._parent, task._squashed = self.tasks[notice["task"]]._parent, True
        task.delegate_to, task.no_log = notice["delegate"], notice["is_hidden"]
        task.ignore_errors = task.ignore_unreachable = notice["is_ignored"]
        return CORE.task_result(stand_ins.host(notice["host"]), task, untrusted(notice["result"]))

    def on_retry(self, notice: Message) -> None:
        self.send("v2_runner_retry", self.result(notice))

    def on_item(self, notice: Message) -> None:
        self.take_note(notice)
        outcome = "failed" if notice["outcome"] == "unreachable" else notice["outcome"]
        self.send(f"v2_runner_item_on_{outcome}", self.result(notice))

    def on_result(self, notice: Message) -> None:
        self.take_note(notice)
        keywords = {"ignore_errors": notice["is_ignored"]} if notice["outcome"] == "failed" else {}
        self.send(f"v2_runner_on_{notice['outcome']}", self.result(notice), **keywords)

    def take_note(self, notice: Message) -> None:
        result = notice["result"]
        if result.get("diff") and self.tasks[notice["task"]].diff:
            self.send("v2_on_file_diff", self.result(notice))
        if stats := notice["outcome"] == "ok" and result.get("ansible_stats"):
            add = (
                self.stats.update_custom_stats
                if stats.get("aggregate", True)
                else self.stats.set_custom_stats
            )
            for name, value in stats.get("data", {}).items():
                add(name, value, notice["host"] if stats.get("per_host") else None)

    def on_include(self, notice: Message) -> None:
        included = IncludedFile(
            notice["file"], {}, untrusted(notice["variables"]), self.tasks[notice["task"]]
        )
        included._hosts = [stand_ins.host(notice["host"])]
        self.send("v2_playbook_on_include", included)

    def on_end(self, notice: Message) -> None:
        for host, counts in notice["counts"].items():
            self.stats.processed[host] = 1
            for name, count in counts.items():
                if count:
                    getattr(self.stats, COUNTS.get(name, name))[host] = count
        if settings.RETRY_FILES_ENABLED and notice["failed"]:
            self.write_retry_file(notice["failed"])
        self.send("v2_playbook_on_stats", self.stats)

    def write_retry_file(self, hosts: list[str]) -> None:
        playbook = Path(self.file).absolute()
        file = Path(settings.RETRY_FILES_SAVE_PATH or playbook.parent, playbook.stem + ".retry")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("".join(f"{host}\n" for host in hosts))
        except OSError as error:
            Display().warning(f"cannot write the retry file: {error}")
        else:
            Display().display(f"\tto retry, use: --limit @{file}\n")
