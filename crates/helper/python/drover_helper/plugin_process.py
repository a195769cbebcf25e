"""An action plugin's run, in a fork. All that it does to a node is a step that drover journals."""

from __future__ import annotations

import os
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .channel import Channel
from .internals.actions import PluginTask
from .internals.loaders import use_temporary_folder
from .internals.state import environment_kept, take_warnings
from .internals.steps import Steps

# The audit events of acting on this machine or beyond it. The first argument of some is a path.
ACTS = {
    "os.exec",
    "os.fork",
    "os.posix_spawn",
    "os.system",
    "socket.connect",
    "socket.sendto",
    "subprocess.Popen",
}
ACTS_ON_A_PATH = {"os.chmod", "os.chown", "os.mkdir", "os.remove", "os.rmdir", "os.truncate"}
ACTS_ON_TWO_PATHS = {"os.link", "os.rename", "os.symlink"}


def run_plugin(channel: Channel, task: PluginTask, seed: int, shared: Path) -> None:
    own = tempfile.mkdtemp(dir=shared)
    try:
        use_temporary_folder(own, shared)
        repeat_chance(seed)
        steps = Steps(channel)
        if not task.is_ansibles_own:
            watch_for_acts(steps, str(shared))
        with environment_kept():
            result = task.run(steps)
    finally:
        shutil.rmtree(own, ignore_errors=True)
    channel.pass_on(take_warnings())
    channel.send({"result": result})


def repeat_chance(seed: int) -> None:
    """A plugin that is run again must ask for the same steps, and those may name temporary files."""
    random.seed(seed)
    dice = random.Random(seed)
    names: Iterator[str] = iter(lambda: f"{dice.getrandbits(48):012x}", None)
    tempfile._get_candidate_names = lambda: names  # type: ignore[attr-defined]


def watch_for_acts(steps: Steps, shared: str) -> None:
    """Before the plugin first acts by itself, drover journals that it does, and never runs it again."""
    has_acted = False

    def is_outside(path: object) -> bool:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return False
        whole = os.path.abspath(os.fsdecode(path))
        return not whole.startswith((shared, "/dev/")) and "__pycache__" not in whole

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal has_acted
        if not has_acted and (
            event in ACTS
            # One that is relative to a folder's descriptor comes from a removal, whose top was looked at.
            or (event in ACTS_ON_A_PATH and arguments[-1] in (None, -1) and is_outside(arguments[0]))
            or (event == "shutil.rmtree" and is_outside(arguments[0]))
            or (event in ACTS_ON_TWO_PATHS and is_outside(arguments[1]))
            or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and is_outside(arguments[0]))
        ):
            has_acted = True
            steps.pass_point_of_no_return()

    sys.addaudithook(hook)
