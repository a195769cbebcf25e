"""Spares the engine for templates of 2.19 and later the work that it would do again, or for nothing."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2
from ansible._internal._templating import _jinja_bits, _lazy_containers

from ...code_log import CodeLog
from ..state import NOW

# For fewer variables, wrapping them all is quicker.
LEAST_VARIABLES_ON_DEMAND = 32
SYNTAX = (
    "block_start_string block_end_string variable_start_string variable_end_string "  # noqa: SIM905
    "comment_start_string comment_end_string line_statement_prefix line_comment_prefix "
    "trim_blocks lstrip_blocks newline_sequence keep_trailing_newline".split()
)


def prepare() -> None:
    take_plain_lists_as_they_are()
    wrap_variables_on_demand()
    keep_compiled_templates()


def take_plain_lists_as_they_are() -> None:
    """Ansible wraps each item of each list that a template reads, which is slow for a large group."""
    kind = _lazy_containers._AnsibleLazyTemplateList
    wrap = kind._lazy_values

    def lazy_values(values: list[Any], lazy_options: Any) -> Any:
        wrapped = wrap(values, lazy_options)
        # Text with no tag is never a template.
        is_plain = type(values) is list and set(map(type, values)) == {str}
        return dataclasses.replace(wrapped, source=values) if is_plain else wrapped

    kind._lazy_values = staticmethod(lazy_values)


class OnDemand(Mapping[str, Any]):
    """The variables of one template. Ansible would wrap them all, for each template within a variable."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self.wrapped = _lazy_containers._AnsibleLazyTemplateMixin._try_create({})

    def __getitem__(self, name: str) -> Any:
        if name not in self.wrapped:
            dict.__setitem__(self.wrapped, name, _lazy_containers._LazyValue(self.variables[name]))
        return self.wrapped[name]

    def __contains__(self, name: object) -> bool:
        return name in self.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)


def wrap_variables_on_demand() -> None:
    wrap_all = _jinja_bits._flatten_and_lazify_vars

    def wrap(variables: Any) -> Any:
        if type(variables) is dict and len(variables) >= LEAST_VARIABLES_ON_DEMAND:
            return [OnDemand(variables)]
        return [variables] if type(variables) is OnDemand else wrap_all(variables)

    _jinja_bits._flatten_and_lazify_vars = wrap


@contextlib.contextmanager
def watching_for_folds() -> Iterator[list[object]]:
    """Jinja applies a filter to constants while it compiles, and that filter may be `random`."""
    kind: Any = jinja2.nodes._FilterTestCommon
    fold, folded = kind.as_const, []

    def fold_and_note(*arguments: Any, **keywords: Any) -> Any:
        folded.append(value := fold(*arguments, **keywords))
        return value

    kind.as_const = fold_and_note
    try:
        yield folded
    finally:
        kind.as_const = fold


def keep_compiled_templates() -> None:
    kind = _jinja_bits.AnsibleEnvironment
    compile_anew, compile_expression_anew = kind.compile, kind.compile_expression
    kept = CodeLog()
    # An expression comes to `compile` as a tree. This has its text meanwhile.
    expressions: list[str] = []

    def key_for(environment: Any, *rest: object) -> tuple[Any, ...]:
        options = _jinja_bits._TemplateCompileContext.current(optional=True)
        syntax = (getattr(environment, name) for name in SYNTAX)
        return (*rest, *syntax, options and options.escape_backslashes, len(NOW.folders))

    def compile_once(environment: Any, source: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(source, str) and not expressions:
            return compile_anew(environment, source, *arguments, **keywords)
        text = (
            (source, *arguments, *keywords.items()) if isinstance(source, str) else (None, expressions.pop())
        )
        key = key_for(environment, *text)
        if code := kept.find(key):
            return code
        with watching_for_folds() as folded:
            code = compile_anew(environment, source, *arguments, **keywords)
        if not folded:
            kept.keep(key, code)
        return code

    def compile_expression(environment: Any, source: str, *arguments: Any, **keywords: Any) -> Any:
        expressions[:] = [source]
        try:
            return compile_expression_anew(environment, source, *arguments, **keywords)
        finally:
            expressions.clear()

    kind.compile, kind.compile_expression = compile_once, compile_expression
