"""Classes by name, for the things that users can replace with their own."""

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, TypeVar, Unpack, get_args, get_origin

from onn_polar.errors import InputError

_Base = TypeVar("_Base")


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def import_named(what: str, name: str) -> Any:
    """What `module.name` holds. That runs the module, so never pass a file's word."""
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        hint = ". For the file lab.py, write lab.Class" if ".py" in name else ""
        raise InputError(f"cannot import the {what} {name!r}: {error}{hint}") from error


def find_class(
    what: str, given: object, base: type[_Base], built_in: Mapping[str, type[_Base]]
) -> type[_Base]:
    """A class, a built-in name, or `module.Class`, which is imported: never pass a file's word."""
    found = given
    if isinstance(given, str) and given in built_in:
        found = built_in[given]
    elif isinstance(given, str) and ("." in given or ":" in given):
        found = import_named(what, given)
    if not isinstance(found, type) or not issubclass(found, base):
        choices = f"one of {', '.join(built_in)}, or " if built_in else ""
        raise InputError(
            f"{what} must be {choices}your own subclass as module.Class, not {given!r}"
        )
    return found


def argument_names(kind: type) -> set[str]:
    """What the constructor takes by name, including what it passes to its bases as **kwargs."""
    names: set[str] = set()
    for owner in kind.__mro__:
        if "__init__" in vars(owner) and owner is not object:
            _, *parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
            names |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
            rest = [p.annotation for p in parameters if p.kind == p.VAR_KEYWORD]
            if not rest:
                break
            if get_origin(rest[0]) is Unpack:
                return names | set(get_args(rest[0])[0].__annotations__)
    return names


def is_plain(value: Any) -> bool:
    """Whether it is a number, text, None or a list of those: nothing that can name a class."""
    items = value if isinstance(value, list | tuple) else [value]
    return all(item is None or type(item) in (bool, int, float, str) for item in items)
