"""Which of a file's arrays holds the frames."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.containers import Named, Stored
from onn_polar.files.samples.shapes import Framing

_PLACE = re.compile(r"(?:^|\.|arr_|frame_?)(\d+)(?![^.])")  # of an item of a list, in its name


def _could_hold_frames(framing: Framing, stored: Stored) -> bool:
    shape, size = [axis for axis in stored.shape if axis != 1], math.prod(stored.shape)
    if framing.flat or framing.columns:
        return size >= framing.length
    if len(shape) > 1 and shape[-1] == framing.values:
        return size % framing.length == 0
    if len(shape) > 1:
        return framing.length in (shape[0], shape[-1])
    return size > framing.offset and (size - framing.offset) % framing.length == 0


def chosen_array(framing: Framing, arrays: Named) -> NDArray[Any]:
    """The one that the key names, or else the only one that could be the frames."""
    if not arrays:
        raise InputError(f"{framing.name} holds no array of numbers")
    listing = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())[:500]
    key = framing.key and framing.key.strip("/").replace("/", ".")  # HDF5's own spelling
    if key and key not in arrays:
        raise InputError(f"{framing.name} has no array {framing.key!r}; it has {listing}")
    names = [key] if key else list(arrays)
    if len(names) > 1:
        names = [name for name in names if _could_hold_frames(framing, arrays[name])]
    if len(names) > 1:
        names = [name for name in names if arrays[name].is_binary() == framing.bits] or names
        if framing.flat:
            names = [name for name in names if framing.length in arrays[name].shape] or names
    if not names:
        raise InputError(f"no array in {framing.name} has frames of {framing.length}: {listing}")
    places = {_PLACE.sub("#", name) for name in names}
    sizes = {math.prod(arrays[name].shape) for name in names}
    if len(names) > len(places) == 1 and sizes == {framing.length}:
        framing.notes.append(f"one frame from each of {len(names):,} numbered arrays")
        names.sort(key=lambda name: list(map(int, _PLACE.findall(name))))
        return np.concatenate([arrays[name].load().ravel() for name in names])
    if len(names) > 1:
        raise InputError(
            f"{framing.name} has several arrays that could be the frames "
            f"({', '.join(names)[:200]}); choose one with {framing.flag('key')}"
        )
    size = math.prod(arrays[names[0]].shape)
    for name, other in arrays.items() if not (key or framing.bits) else ():
        is_alike = size / 2 < math.prod(other.shape) == max(other.shape, default=0) <= 2 * size
        if (
            is_alike
            and name != names[0]
            and not _could_hold_frames(framing, other)
            and not other.is_binary()
        ):
            raise InputError(
                f"{name!r} {list(other.shape)} of {framing.name} is truncated, or else the frames "
                f"are in {names[0]!r}; choose one with {framing.flag('key')}"
            )
    if names[0]:
        framing.notes.append(f"array {names[0]!r}")
    return arrays[names[0]].load()
