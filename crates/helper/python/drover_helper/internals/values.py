"""Between drover's JSON and Ansible's values."""

from __future__ import annotations

import datetime
import functools
import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ansible.release import __version__ as version

from .releases import CORE
from .releases.base import NUMBERS
from .state import NOW

# What JSON lacks. drover's `tagged` module has the same.
UNSAFE, DATE, VAULT, KEY_MARK = "__drover_unsafe", "__drover_date", "__drover_vault", "\U0010ff00"
OPENED, CIPHERTEXT = "__drover_opened", "__drover_ciphertext"
FLOAT, INTEGER = "__drover_float", "__drover_integer"


@functools.cache
def constants() -> dict[str, Any]:
    numbers = dict(zip(("major", "minor", "revision"), NUMBERS))
    known = {
        "ansible_version": {"full": version, "string": version, **numbers},
        "ansible_playbook_python": sys.executable,
    }
    return {**known, "omit": CORE.omit} if CORE.is_legacy else known


def moment(text: str) -> Any:
    return datetime.datetime.fromisoformat(text) if "T" in text else datetime.date.fromisoformat(text)


OF_DATA: dict[str, Callable[[str], Any]] = {DATE: moment, FLOAT: float, INTEGER: int}


def decoded(value: Any, of_text: Callable[[str], Any], tags: Mapping[str, Callable[[str], Any]]) -> Any:
    if isinstance(value, str):
        return of_text(value)
    if isinstance(value, list):
        return [decoded(item, of_text, tags) for item in value]
    if not isinstance(value, dict):
        return value
    for tag in tags.keys() & value if len(value) == 1 else ():
        return tags[tag](value[tag])
    if len(value) == 2 and all(isinstance(value.get(key), str) for key in (OPENED, CIPHERTEXT)):
        return CORE.opened(value[OPENED], value[CIPHERTEXT])
    return {decoded_key(key): decoded(item, of_text, tags) for key, item in value.items()}


def decoded_key(key: str) -> Any:
    if key.startswith(KEY_MARK):
        return json.loads(key[1:])
    return CORE.as_data(key) if "{" in key else key


def trusted(value: Any) -> Any:
    """What a playbook's author wrote, whose text may be templates."""
    return decoded(value, CORE.as_template, {**OF_DATA, UNSAFE: CORE.as_data, VAULT: CORE.sealed})


def untrusted(value: Any) -> Any:
    """Data, whose text is never a template."""
    return decoded(value, CORE.as_data, OF_DATA)


def bare(text: str) -> str:
    return "".join(text) if type(text) is not str else text


def plain(value: Any, of_text: Callable[[str], Any] = bare) -> Any:
    """The value as JSON has it."""
    if isinstance(value, str):
        return of_text(value)
    if isinstance(value, bytes):
        return bytes.decode(value, errors="surrogateescape")
    if value is None or isinstance(value, bool) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, float):
        return {FLOAT: str(float(value))}
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else {INTEGER: str(int(value))}
    if isinstance(value, Mapping):
        return {plain_key(key): plain(item, of_text) for key, item in value.items() if not CORE.is_omit(item)}
    if isinstance(value, datetime.date):
        return {DATE: value.isoformat()}
    if isinstance(value, CORE.sealed_type):
        return of_text(CORE.opened(bare(str(value)), CORE.ciphertext_of(value) or ""))
    if isinstance(value, Iterable):
        return [plain(item, of_text) for item in value if not CORE.is_omit(item)]
    # Such as the summary of an error or a warning.
    return str(getattr(getattr(value, "event", None), "msg", value))


def plain_key(key: Any) -> str:
    return KEY_MARK + json.dumps(key) if key is None or isinstance(key, (int, float)) else bare(str(key))


def marked(text: str) -> Any:
    """Text that keeps the mark of being from Vault, if it has one."""
    ciphertext = CORE.ciphertext_of(text)
    if ciphertext is None:
        return bare(text)
    NOW.conceal(bare(text))
    return {OPENED: bare(text), CIPHERTEXT: bare(ciphertext)}


def as_written(value: Any) -> Any:
    """The value as variables are written. Text that Ansible would not take for a template is marked so."""

    def written(text: str) -> Any:
        found = marked(text)
        is_harmless = isinstance(found, dict) or "{" not in found
        return found if is_harmless or CORE.is_template(text) else {UNSAFE: found}

    return plain(value, written)
