"""Fonts for users' text, in whatever script it is written."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from matplotlib import rc_context, rcParams
from matplotlib.font_manager import FontProperties, findfont, findSystemFonts, fontManager, get_font

log = logging.getLogger(__name__)


def _drawn_by(path: str, characters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # a font that is damaged, or has been removed
        font = get_font(path)
        return {each for each in characters if font.get_char_index(ord(each))}
    return set()


def _drawn_in(family: str, characters: set[str]) -> set[str]:
    return _drawn_by(findfont(FontProperties(family=[family])), characters)


def _installed_for(characters: set[str]) -> list[str]:
    """Families that have some of these characters, those with the most first."""
    # Matplotlib lists the fonts once, and so misses those that were installed later.
    for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):
            if _drawn_by(path, characters):
                fontManager.addfont(path)
    drawn = {
        font.name: len(_drawn_by(font.fname, characters))
        for font in fontManager.ttflist
        # A font of last resort has a box for every character.
        if "lastresort" not in font.name.lower().replace(" ", "")
    }

    def rank(name: str) -> tuple[int, bool, bool, bool, str]:
        # Noto's fonts for East Asia differ in their style alone. SC is simplified Chinese.
        return -drawn[name], "Serif" in name, "Mono" in name, not name.endswith(" SC"), name

    return sorted(filter(drawn.get, drawn), key=rank)


def _with_regular(family: str) -> str:
    """Some families have only a medium weight, about which matplotlib would warn at each label."""
    own = [font for font in fontManager.ttflist if font.name == family]
    if all(font.weight != 400 for font in own):
        fontManager.ttflist.append(replace(own[0], weight=400))
    return family


@contextmanager
def fonts_for(texts: Iterable[str]) -> Iterator[Callable[[str], str]]:
    """Text that is made in the block falls back on fonts that can draw these texts.

    Yields a function that spells out, by its code, each character that no font has.
    """
    families = list(rcParams["font.family"])
    missing = {each for text in texts for each in text if not each.isspace()}
    for family in families:
        missing -= _drawn_in(family, missing)
    for family in _installed_for(missing) if missing else []:
        if missing and (drawn := _drawn_in(_with_regular(family), missing)):
            families.append(family)
            missing -= drawn
    if missing:
        log.warning(
            "no installed font has the characters %r, so the figure shows their codes. Install a "
            "font for that script, such as one of the Noto family, or choose other labels.",
            "".join(sorted(missing)),
        )
    codes = {ord(each): each.encode("unicode_escape").decode() for each in missing}
    with rc_context({"font.family": families}):
        yield lambda text: " ".join(text.split()).translate(codes)
