"""A host's variables, put together from layers that drover sends once each."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from .channel import Channel, Message
from .internals import templates, values
from .internals.releases import CORE
from .internals.state import failure

MOST_LAYERS_KEPT = 8192


def decoded(layer: Message) -> dict[str, Any]:
    if "unreadable" in layer:
        raise failure(layer["unreadable"])
    decode = values.trusted if layer["trusted"] else values.untrusted
    return {name: decode(value) for name, value in layer["variables"].items()}


class Variables:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.layers: OrderedDict[str, dict[str, Any]] = OrderedDict()

    def at(self, place: Message) -> dict[str, Any]:
        variables = self.of(place)
        if "delegate" in place:
            name, listing = place["delegate"]
            variables["ansible_delegated_vars"] = {name: self.of(listing)}
        variables["vars"] = CORE.variable_vars(variables)
        variables["hostvars"] = templates.hostvars(self.of_host, self.hosts)
        return variables

    def of(self, listing: Message) -> dict[str, Any]:
        """A later layer wins. A small one comes whole, and any other by its name."""
        missing = [name for name in listing["layers"] if isinstance(name, str) and name not in self.layers]
        if missing:
            self.layers.update(
                (name, decoded(layer))
                for name, layer in self.channel.ask({"layers": missing})["layers"].items()
            )
        variables: dict[str, Any] = {}
        for layer in listing["layers"]:
            if isinstance(layer, str):
                self.layers.move_to_end(layer)
            variables.update(self.layers[layer] if isinstance(layer, str) else decoded(layer))
        while len(self.layers) > MOST_LAYERS_KEPT:
            self.layers.popitem(last=False)
        return {**variables, **values.constants()}

    def of_host(self, name: str) -> dict[str, Any] | None:
        listing = self.channel.ask({"host": name})["host"]
        return None if listing is None else self.of(listing)

    def hosts(self) -> list[str]:
        names: list[str] = self.channel.ask({"hosts": None})["hosts"]
        return names
