"""Input features by name."""

from pkgutil import resolve_name

from onn_polar.errors import InputError
from onn_polar.network.features import Binary, Coset, Features, Signed
from onn_polar.network.guided import Guided

BUILT_IN: dict[str, type[Features]] = {
    "binary": Binary,
    "signed": Signed,
    "coset": Coset,
    "guided": Guided,
}


def features_name(kind: type[Features]) -> str:
    """The name that a checkpoint records."""
    names = {built_in: name for name, built_in in BUILT_IN.items()}
    return names.get(kind, f"{kind.__module__}.{kind.__qualname__}")


def features_class(given: object) -> type[Features]:
    """A class, a built-in name, or `module.Class`, which is imported: never pass a file's word."""
    found = given
    if isinstance(given, str) and given in BUILT_IN:
        found = BUILT_IN[given]
    elif isinstance(given, str) and ("." in given or ":" in given):
        try:
            found = resolve_name(given)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"cannot import the features {given!r}: {error}") from error
    if not isinstance(found, type) or not issubclass(found, Features):
        raise InputError(
            f"features must be one of {', '.join(BUILT_IN)}, or your own subclass of "
            f"onn_polar.Features as module.Class, not {given!r}"
        )
    return found
