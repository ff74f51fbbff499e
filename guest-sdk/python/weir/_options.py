"""A module's configuration, read by the type hints of the parameters that take it."""

import dataclasses
import difflib
import inspect
import re
from collections.abc import Callable
from datetime import timedelta
from types import NoneType, UnionType
from typing import Any, Literal, NewType, Union, get_args, get_origin

#: A number of bytes, written as `"64MiB"`.
Size = NewType("Size", int)

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
BYTES = {"B": 1} | {
    prefix + unit: base ** (power + 1)
    for power, prefix in enumerate("KMGT")
    for unit, base in (("B", 1000), ("iB", 1024))
}
SCALARS = {str: "text", int: "a whole number", float: "a number", bool: "#true or #false"}


class ConfigError(Exception):
    """Refuses the configuration. weir shows the line of the option that `key` leads to."""

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message)
        self.key = [str(part) for part in key]


def arguments(target: Callable[..., Any], config: dict[str, Any], skip: int = 0) -> dict[str, Any]:
    """The keyword arguments for `target`. The option `use-ip` is its parameter `use_ip`."""
    parameters = list(inspect.signature(target, eval_str=True).parameters.values())[skip:]
    rest = next((each for each in parameters if each.kind is each.VAR_KEYWORD), None)
    known = {
        each.name.rstrip("_").replace("_", "-"): each
        for each in parameters
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }
    found = {}
    for key, value in config.items():
        parameter = known.get(key.replace("_", "-"), rest)
        if parameter is None:
            raise ConfigError(f"unknown option `{key}`: {_advice(key, list(known))}", key)
        name = key if parameter is rest else parameter.name
        found[name] = _inside(key, parameter.annotation, value)
    for key, parameter in known.items():
        if parameter.name not in found and parameter.default is parameter.empty:
            raise ConfigError(f"`{key}` is needed here", key)
    return found


def _advice(key: str, known: list[str]) -> str:
    if nearest := difflib.get_close_matches(key, known, n=1):
        return f"did you mean `{nearest[0]}`?"
    return f"the choices are {', '.join(known)}" if known else "none is taken here"


def _inside(key: str | int, hint: Any, value: Any) -> Any:
    try:
        return _convert(hint, value)
    except ConfigError as error:
        error.key.insert(0, str(key))
        raise


def _convert(hint: Any, value: Any) -> Any:
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if hint in (Any, object, inspect.Parameter.empty):
        return value
    if origin in (Union, UnionType):
        return _first_that_fits(inner, value)
    if origin is Literal:
        if value not in inner:
            raise ConfigError(f"the choices are {', '.join(map(str, inner))}")
        return value
    if origin in (list, set, frozenset):
        return origin(_items(inner[0] if inner else Any, value))
    if origin is dict or dataclasses.is_dataclass(hint):
        if not isinstance(value, dict):
            raise ConfigError("one block is needed here: { name value }")
        if origin is not dict:
            return origin(**arguments(origin, value))
        return {key: _inside(key, inner[1] if inner else Any, item) for key, item in value.items()}
    if hint is timedelta:
        return timedelta(seconds=_amount(value, SECONDS, 'a duration, such as "10s",'))
    if hint is Size:
        return int(_amount(value, BYTES, 'a size, such as "64MiB",'))
    if hint in SCALARS:
        if type(value) is not hint and (hint, type(value)) != (float, int):
            raise ConfigError(f"{SCALARS[hint]} is needed here")
        return hint(value)
    # Any other type, such as an enum or a network, is made from the text.
    text = _convert(str, value)
    try:
        return re.compile(text) if origin is re.Pattern else hint(text)
    except (ValueError, re.error) as error:
        raise ConfigError(str(error)) from None


def _first_that_fits(hints: tuple[Any, ...], value: Any) -> Any:
    if value is None and NoneType in hints:
        return None
    *others, last = (hint for hint in hints if hint is not NoneType)
    for hint in others:
        try:
            return _convert(hint, value)
        except ConfigError:
            continue
    return _convert(last, value)


def _items(hint: Any, value: Any) -> list[Any]:
    """The values of an option, whether it is written `a 1`, `a 1 2`, several times, or both."""
    if not isinstance(value, list):
        return [_convert(hint, value)]
    is_flat = (get_origin(hint) or hint) not in (list, Any)
    items = []
    for index, item in enumerate(value):
        parts = item if is_flat and isinstance(item, list) else [item]
        items += [_inside(index, hint, part) for part in parts]
    return items


def _amount(value: Any, units: dict[str, Any], wanted: str) -> float:
    part = r"(\d+(?:\.\d+)?) ?([A-Za-z]+) ?"
    if isinstance(value, str) and re.fullmatch(f"(?:{part})+", value):
        parts = re.findall(part, value)
        if all(unit in units for _, unit in parts):
            return float(sum(float(number) * units[unit] for number, unit in parts))
    raise ConfigError(f"{wanted} is needed here")
