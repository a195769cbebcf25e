"""Callback plugins hear of an event after it has happened. Their modules get a clock that shows its time."""

from __future__ import annotations

import datetime
import time
import types
from typing import Any


class Clock:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        real, clock = datetime.datetime, self

        class Moment(datetime.datetime):
            @classmethod
            def now(cls, tz: Any = None) -> Any:
                return real.fromtimestamp(clock.seconds, tz)

            @classmethod
            def utcnow(cls) -> Any:
                return cls.now(datetime.timezone.utc).replace(tzinfo=None)

        self.replacements = {
            id(time): types.SimpleNamespace(**{**vars(time), "time": self.read}),
            id(time.time): self.read,
            id(datetime): types.SimpleNamespace(**{**vars(datetime), "datetime": Moment}),
            id(real): Moment,
        }

    def read(self) -> float:
        return self.seconds

    def lend_to(self, plugin: Any) -> None:
        """Other modules keep the real time, which their timeouts and certificates need."""
        for method in vars(type(plugin)).values():
            names = getattr(method, "__globals__", {})
            names.update(
                {name: self.replacements[id(it)] for name, it in names.items() if id(it) in self.replacements}
            )
