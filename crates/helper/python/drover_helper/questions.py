"""What drover can ask. Each method is one question."""

from __future__ import annotations

import contextlib
import gc
import os
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import plugin_process, trial
from .cache import Cache
from .channel import Channel, Message
from .code import Packer
from .internals import actions, connections, inventory, loaders, modules, state, templates, values
from .internals.built import BuiltModules
from .variables import Variables

if TYPE_CHECKING:
    from .internals.callbacks import Callbacks

# A fork keeps the variables of each host that it has served.
MOST_TASKS_OF_A_FORK = 50


class Respondent:
    def __init__(self, channel: Channel, shared: Path) -> None:
        self.channel = channel
        self.shared = shared
        self.variables = Variables(channel)
        self.forks: list[int] = []
        self.callbacks: Callbacks | None = None
        state.NOW.conceal = lambda text: channel.ask({"secret": text})
        state.NOW.declare = lambda secrets: channel.ask({"declared": secrets})
        state.NOW.secrets_in = lambda text, only_planned: channel.ask(
            {"secrets_in": {"text": text, "only_planned": only_planned}}
        )["secrets"]
        loaders.prepare(shared)
        templates.prepare()
        actions.prepare()
        connections.prepare(shared)
        modules.build_alike_every_time()
        modules.parse_each_library_once()

    def reply_to(self, question: Message) -> Message:
        self.forks = [fork for fork in self.forks if os.waitpid(fork, os.WNOHANG)[0] == 0]
        try:
            loaders.enter(question.get("folders", []))
            # A callback plugin lives on, as it does under Ansible.
            with contextlib.nullcontext() if question["ask"] == "tell" else state.environment_kept():
                return {"answer": getattr(self, question["ask"])(question)}
        except Exception as error:
            return {"error": state.explain(error)}
        finally:
            self.channel.pass_on(state.take_warnings())

    def begin(self, question: Message) -> None:
        loaders.begin(question["vault"], question["simulated"], question["check"], question["verbosity"])
        state.NOW.snapshots = question.get("snapshots")
        cache = Cache(question["cache"], self.shared)
        modules.send_modules_by_digest(Packer(cache), BuiltModules(cache, self.shared / "built"))
        # Nothing is to be left among a project's plugins.
        sys.dont_write_bytecode = True

    def about(self, _: Message) -> Message:
        return {"about": {"python": sys.executable, **loaders.about()}, "sources": loaders.sources_of_about()}

    def trial(self, _: Message) -> None:
        trial.hold(self.shared)

    def role(self, question: Message) -> Any:
        return loaders.find_role(question["name"], question["collections"])

    def playbook(self, question: Message) -> Any:
        return loaders.find_playbook(question["name"])

    def collection_of(self, question: Message) -> str | None:
        return loaders.collection_of(question["path"])

    def resolve(self, question: Message) -> Message | None:
        return loaders.resolve(question["name"], question["collections"])

    def connection(self, question: Message) -> None:
        connections.check(question["name"])

    def action_group(self, question: Message) -> list[str]:
        return loaders.action_group(question["name"])

    def build(self, question: Message) -> Message | None:
        return actions.build(question["name"], question["collections"])

    def inventory(self, question: Message) -> Message:
        return inventory.listing(question["sources"])

    def plugin_variables(self, question: Message) -> Any:
        return inventory.plugin_variables(question["folder"], question["groups"], question["hosts"])

    def cached_facts(self, question: Message) -> Message:
        return inventory.cached_facts(question["hosts"], question["flush"])

    def cache_facts(self, question: Message) -> None:
        inventory.cache_facts(question["host"], values.untrusted(question["facts"]))

    def encrypt(self, question: Message) -> str:
        return templates.encrypt(
            question["text"], question["scheme"], question["salt_size"], question["salt"]
        )

    def evaluate(self, question: Message) -> Message:
        place = question["place"]
        return templates.answer(
            lambda: templates.evaluate(question["form"], question["source"], place, self.variables.at(place))
        )

    def items(self, question: Message) -> Message:
        lookup, terms, action, collections, place = (
            question[key] for key in ("lookup", "terms", "action", "collections", "place")
        )
        return templates.answer(
            lambda: templates.look_up(lookup, terms, action, collections, place, self.variables.at(place))
        )

    def tell(self, question: Message) -> Message:
        from .internals.callbacks import Callbacks

        self.callbacks = self.callbacks or Callbacks(question["notices"])
        place = question["place"]
        return self.callbacks.tell(question["notices"], lambda: self.variables.at(place))

    def converse(self, question: Message) -> int:
        """Forks, with the variables loaded, and leaves the fork to answer over the socket that came along."""
        connection, self.channel.attachment = self.channel.attachment, None
        assert connection is not None
        with connection:
            task = self.plugin_task(question)
            fork = os.fork()
            if fork == 0:
                try:
                    self.serve_as_fork(connection, task, question["seed"])
                finally:
                    os._exit(0)
        self.forks.append(fork)
        return fork

    def plugin_task(self, question: Message) -> actions.PluginTask:
        return actions.PluginTask(question, self.variables.at(question["place"]))

    def serve_as_fork(self, connection: socket.socket, task: actions.PluginTask, seed: int) -> None:
        """Forking costs more than most plugins do, so one that has left no trace goes on to another task.

        If it ends before it has answered for that, drover asks for a new fork.
        """
        # A collection would otherwise copy every page of the helper.
        gc.freeze()
        os.setpgid(0, 0)
        self.channel.connection.close()
        self.channel.connection = connection
        self.hold(task, seed)
        for _ in range(MOST_TASKS_OF_A_FORK - 1):
            if not task.leaves_no_trace:
                return
            question = self.channel.receive()
            loaders.enter(question["folders"])
            task = self.plugin_task(question)
            self.channel.send({"answer": os.getpid()})
            self.hold(task, question["seed"])

    def hold(self, task: actions.PluginTask, seed: int) -> None:
        # A plugin that acts by itself is not cut short by a restart of drover.
        self.channel.ends_work = task.leaves_no_trace
        self.channel.watch(is_at_work=True)
        plugin_process.run_plugin(self.channel, task, seed, self.shared)
