"""What the heading of a column says about the numbers under it."""

import re

from onn_polar.files.results.cells import plain


def _word(pattern: str) -> str:
    return rf"(?<![a-z])(?:{pattern})(?![a-z])"


def _spelled_out(unit: str) -> str:
    return _word(
        rf"(?:{unit})[-_ ]?err(?:ors?)?[-_ ]?(?:rates?|ratio|prob[a-z]*)"
        rf"|prob[a-z]* of (?:{unit})[-_ ]errors?|(?:{unit})[-_ ]error"
    )


_BLOCK = "block|frame|(?:code)?word|packet"
_RATES = {
    "bler": re.compile(
        rf"{_word('blers?|[fw]ers?|(?-i:PER)')}|{_spelled_out(_BLOCK)}|误[块帧]率", re.I
    ),
    "ber": re.compile(rf"{_word('bers?|(?-i:P_?b)')}|{_spelled_out('bit')}|误(比特|码)率", re.I),
}
# As in `bersc`, where no word of its own names a rate. `Berlekamp` is a name.
_RUN_TOGETHER = {
    "bler": re.compile(r"\b(bler|fer|BLER|FER)"),
    "ber": re.compile(r"\b(ber|BER)"),
}
_OTHER_QUANTITY = re.compile(_word("ser|symbol|throughput|loss|mse|capacity|accuracy"), re.I)
_OVER_N0 = r"[\W_]*n[\W_]*[0o]"
_LEVELS = {
    "ebno": re.compile(rf"(?<![a-z])e[\W_]*b{_OVER_N0}|snr per bit", re.I),
    "esno": re.compile(rf"(?<![a-z])e[\W_]*s{_OVER_N0}", re.I),
    "any": re.compile(
        r"snr|信噪比|signal.to.noise|^x$|^(level)?\W*db\W*$", re.I
    ),  # in dB, of some kind
}
_NOT_IN_DB = re.compile(
    _word("linear|sigma|variance|epsilon|ep|erasure|crossover|step|epoch"), re.I
)
_PER_CENT = re.compile(r"[(\[]%[)\]]|per ?cent|%$", re.I)
_UNITS = re.compile(r"[-=:+\s]*|[(\[].*[)\]]|db|%", re.I)


def _in_words(heading: str) -> str:
    """`berSC` has two words, and `BERs` one."""
    return re.sub(r"(?<=[a-z])(?=[A-Z]{2})|(?<=ER)(?=[a-z]{2})", " ", plain(heading))


def _places(text: str, patterns: dict[str, re.Pattern[str]]) -> dict[str, int]:
    found = {rate: pattern.search(_in_words(text)) for rate, pattern in patterns.items()}
    return {rate: match.start() for rate, match in found.items() if match}


def rates_named(text: str) -> list[str]:
    """Those of `bler` and `ber` that a text names, in its order.

    >>> rates_named("BER (block length 16)"), rates_named("Frame error rate (8 bit LLRs)")
    (['ber'], ['bler'])
    """
    places = _places(text, _RATES) or _places(text, _RUN_TOGETHER)
    return sorted(places, key=places.__getitem__)


def level_named(text: str) -> str | None:
    """`ebno`, `esno` or `any`."""
    return next((axis for axis, pattern in _LEVELS.items() if pattern.search(plain(text))), None)


def kind(heading: str) -> str | None:
    """The rate that a column holds, or else its kind of level."""
    return next(iter(rates_named(heading)), None) or level_named(heading)


def curve_name(heading: str) -> str:
    """What a heading says besides its rate.

    >>> curve_name("FER SCL-8"), curve_name("BER (reference)"), curve_name("ber_sc")
    ('SCL-8', 'reference', 'sc')
    """
    if rates := rates_named(heading):
        patterns = _RATES if _places(heading, _RATES) else _RUN_TOGETHER
        heading = patterns[rates[0]].sub("", _in_words(heading), count=1)
    name = " ".join(heading.split()).strip(" _-,:").removeprefix("Y ")  # as digitisers head it
    return re.sub(r"^[(\[]([^()\[\]]*)[)\]]$", r"\1", name)


def is_not_in_db(heading: str) -> bool:
    return bool(_NOT_IN_DB.search(heading)) and "db" not in heading.lower()


def is_other_quantity(heading: str) -> bool:
    return bool(_OTHER_QUANTITY.search(heading))


def is_per_cent(cell: str) -> bool:
    return bool(_PER_CENT.search(plain(cell)))


def is_units(cells: list[str]) -> bool:
    """Whether a line holds only units, or is a rule."""
    return all(_UNITS.fullmatch(plain(cell)) for cell in cells)
