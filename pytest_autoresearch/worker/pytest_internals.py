"""All that is used of pytest and is not its public API.

Importing this does not import pytest, which may need the very project that is being measured.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

# What pytest imports only once it is running.
LATE_IMPORTS = ("_pytest._argcomplete", "pdb", "tomllib")


def start_ahead() -> None:
    """In a process that forks pytest runs: do the third of their start that is always the same."""
    from _pytest import config, fixtures

    build, spare = config.get_config, [config.get_config()]
    blocking = tuple(f"no:{name}" for name in config.default_plugins)
    plugins = filter(inspect.ismodule, spare[0].pluginmanager.get_plugins())
    fixture_names = {
        id(plugin): [name for name in dir(plugin) if fixtures.getfixturemarker(vars(plugin)[name])]
        for plugin in plugins
    }

    def with_builtin_plugins(args: Any = None, plugins: Any = None, **options: Any) -> Any:
        """That is as far as pytest gets before it reads an argument, a variable or a file."""
        config.get_config = build
        if any(str(arg).endswith(blocking) for arg in args or ()):
            return build(args, plugins, **options)
        (ready,) = spare
        given = ready.InvocationParams(args=args or (), plugins=plugins, dir=Path.cwd())
        ready.invocation_params = given
        return ready

    config.get_config = with_builtin_plugins
    vars(fixtures)["dir"] = lambda holder: (
        fixture_names[id(holder)] if id(holder) in fixture_names else dir(holder)
    )


def builtin_plugin(name: str) -> str:
    """The module of one that `-p no:NAME` would switch off."""
    return f"_pytest.{name}"


def defined_flags(parser: pytest.Parser) -> list[str]:
    groups = (parser._anonymous, *parser._groups)
    return [name for group in groups for option in group.options for name in option.names()]


def unknown_ini_keys(config: pytest.Config) -> list[str]:
    return list(config._get_unknown_ini_keys())


def ini_value(config: pytest.Config, name: str) -> object:
    from pytest import UsageError  # noqa: PT013

    try:
        return config.getini(name)
    except (TypeError, UsageError):
        # Native TOML gives numbers and lists, where pytest would insist on a string.
        return config._inicfg[name].value


def keyword_matcher(keyword: str) -> Callable[[str], bool]:
    """Whether a text matches a `-k` expression. Raises `ValueError` for a bad one."""
    from _pytest.mark.expression import Expression

    try:
        expression = Expression.compile(keyword)
    except Exception as error:  # Its type differs between releases.
        raise ValueError(error) from None

    def matches(text: str) -> bool:
        def has(word: str, /, **_: object) -> bool:
            return word.lower() in text.lower()

        return expression.evaluate(has)

    return matches


def fixture_functions(item: pytest.Item) -> list[Any]:
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return [each[-1].func for each in definitions.values()]


def fixtures_set_up(item: pytest.Item) -> list[str]:
    """Also those that it asked for while it ran."""
    return list(getattr(getattr(item, "_request", None), "_fixture_defs", ()))


def unittest_case(item: pytest.Item) -> object | None:
    return getattr(item, "_testcase", None)


def forget_instance(item: pytest.Item) -> None:
    """A method's next run then gets a new instance of its class."""
    if vars(item).pop("_instance", None):
        vars(item)["_obj"] = None


def tear_down(item: pytest.Item, following: pytest.Item | None) -> None:
    """The fixtures that the following test does not share."""
    item.session._setupstate.teardown_exact(following)
