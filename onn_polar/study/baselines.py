"""The decoders that a study shows beside its nets."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from onn_polar.coding.base import Code
from onn_polar.decoders.adapters import as_decoder
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.codebook import MAX_K
from onn_polar.errors import InputError
from onn_polar.link.simulated import Link
from onn_polar.options import decoders as named
from onn_polar.user_classes import import_named

_IMPORTABLE = re.compile(r"\w+([.:]\w+)+(?<!\.ckpt)")


class Baseline(NamedTuple):
    decoder: Decoder
    source: str  # as study.json records it
    identity: str | None  # None for the user's own code, which may change under one name


def _sources(given: object, code: Code) -> dict[str, Any]:
    """Labels with what each names. A name in a list is its own label."""
    if given is None:
        return {"SC": "sc"} | ({"ML": "ml"} if code.k <= MAX_K else {"SCL-8": "scl8"})
    if isinstance(given, Mapping):
        return {str(label): source for label, source in given.items()}
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise InputError(
            f"baselines must be a list of names, as in [sc, bp20], or `label: name` settings, "
            f"not {given!r}"
        )
    return {name: name for name in given}


def _own(label: str, given: Any, source: str, code: Code) -> Baseline:
    is_class = isinstance(given, type) and issubclass(given, Decoder)
    return Baseline(as_decoder(label, given(code) if is_class else given, code), source, None)


def _baseline(label: str, source: Any, code: Code, seed: int) -> Baseline:
    """From a name that `simulate` takes, or a `Decoder` class or function, or its `module.name`."""
    if not isinstance(source, str):
        return _own(label, source, getattr(source, "__name__", type(source).__name__), code)
    if source in named.CURVES:
        raise InputError(f"the baseline {source} decodes nothing; `simulate` draws it")
    if not named.is_checkpoint(source):
        return Baseline(named.baseline_decoder(source, Link(code), seed), source, source.lower())
    if _IMPORTABLE.fullmatch(source) and not named.checkpoint_exists(source):
        return _own(label, import_named("baseline", source), source, code)
    checkpoint = named.named_checkpoint(source)
    decoder = named.trained_decoder(source, lambda size: checkpoint.decoder(size, code=code))
    if decoder.values:
        raise InputError(f"the baseline {source} learned a channel, and a study is on AWGN")
    return Baseline(decoder, source, named.identity(source, checkpoint, decoder))


def read_baselines(given: object, code: Code, seed: int) -> dict[str, Baseline]:
    """By their labels. Read them before any training, after which `last` would be another run."""
    sources = _sources(given, code).items()
    return {label: _baseline(label, source, code, seed) for label, source in sources}
