"""Between drover's JSON and Ansible's values."""

from __future__ import annotations

import datetime
import functools
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ansible.template
from ansible.release import __version__ as version

from .state import HAS_NEW_TEMPLATES, LOADER, RELEASE

if HAS_NEW_TEMPLATES:
    from ansible._internal._templating._utils import Omit
    from ansible.parsing.vault import EncryptedString
else:
    from ansible.parsing.yaml.objects import AnsibleVaultEncryptedUnicode
    from ansible.utils.unsafe_proxy import AnsibleUnsafe, wrap_var

    Omit = f"__omit_place_holder__{os.urandom(20).hex()}"

# What JSON lacks. drover's `tagged` module has the same.
UNSAFE, DATE, VAULT, KEY_MARK = "__drover_unsafe", "__drover_date", "__drover_vault", "\U0010ff00"
OMIT = Omit


@functools.cache
def constants() -> dict[str, Any]:
    numbers = dict(zip(("major", "minor", "revision"), RELEASE))
    known = {
        "ansible_version": {"full": version, "string": version, **numbers},
        "ansible_playbook_python": sys.executable,
    }
    return known if HAS_NEW_TEMPLATES else {**known, "omit": OMIT}


def as_data(text: str) -> Any:
    return text if HAS_NEW_TEMPLATES else wrap_var(text)


def as_template(text: str) -> Any:
    return ansible.template.trust_as_template(text) if HAS_NEW_TEMPLATES else text


def sealed(text: str) -> Any:
    if HAS_NEW_TEMPLATES:
        return EncryptedString(ciphertext=text)
    value = AnsibleVaultEncryptedUnicode(text)
    value.vault = LOADER._vault
    return value


def moment(text: str) -> Any:
    return datetime.datetime.fromisoformat(text) if "T" in text else datetime.date.fromisoformat(text)


def decoded(value: Any, of_text: Callable[[str], Any], tags: Mapping[str, Callable[[str], Any]]) -> Any:
    if isinstance(value, str):
        return of_text(value)
    if isinstance(value, list):
        return [decoded(item, of_text, tags) for item in value]
    if not isinstance(value, dict):
        return value
    for tag in tags.keys() & value if len(value) == 1 else ():
        return tags[tag](value[tag])
    return {
        json.loads(key[1:]) if key.startswith(KEY_MARK) else as_data(key) if "{" in key else key: decoded(
            item, of_text, tags
        )
        for key, item in value.items()
    }


def trusted(value: Any) -> Any:
    """What a playbook's author wrote, whose text may be templates."""
    return decoded(value, as_template, {UNSAFE: as_data, DATE: moment, VAULT: sealed})


def untrusted(value: Any) -> Any:
    """Data, whose text is never a template."""
    return decoded(value, as_data, {DATE: moment})


def is_omit(value: Any) -> bool:
    return value is OMIT if HAS_NEW_TEMPLATES else isinstance(value, str) and value == OMIT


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
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise OverflowError(
                "drover cannot hold a number of more than 64 bits; make it text with `| string`"
            )
        return value
    if isinstance(value, Mapping):
        return {plain_key(key): plain(item, of_text) for key, item in value.items() if not is_omit(item)}
    if isinstance(value, datetime.date):
        return {DATE: value.isoformat()}
    if isinstance(value, EncryptedString if HAS_NEW_TEMPLATES else AnsibleVaultEncryptedUnicode):
        return bare(str(value))
    if isinstance(value, Iterable):
        return [plain(item, of_text) for item in value if not is_omit(item)]
    # Such as the summary of an error or a warning.
    return str(getattr(getattr(value, "event", None), "msg", value))


def plain_key(key: Any) -> str:
    return KEY_MARK + json.dumps(key) if key is None or isinstance(key, (int, float)) else bare(str(key))


def as_written(value: Any) -> Any:
    """The value as variables are written. Text that Ansible would not take for a template is marked so."""

    def written(text: str) -> Any:
        is_trusted = (
            ansible.template.is_trusted_as_template(text)
            if HAS_NEW_TEMPLATES
            else not isinstance(text, AnsibleUnsafe)
        )
        return bare(text) if is_trusted or "{" not in text else {UNSAFE: bare(text)}

    return plain(value, written)
