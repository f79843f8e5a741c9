"""Which labels a run trains on."""

from collections.abc import Sequence

from onn_polar.channels.awgn import is_awgn
from onn_polar.decoders.likelihoods import CHEAP_K, check_enumerable
from onn_polar.decoders.targets import check_labels
from onn_polar.errors import InputError
from onn_polar.link.simulated import Link

KINDS = ("exact", "list", "bits")
_EXACT_UP_TO_K = 14  # past this, lists of the default size are cheaper
_DEFAULT_LIST = 8


def _automatic(link: Link, taken: Sequence[str]) -> str:
    if taken[0] == "bits":
        return "bits"
    if is_awgn(link.channel):
        return "exact" if link.code.k <= _EXACT_UP_TO_K else "list"
    return "exact" if link.channel.has_likelihood and link.code.k <= CHEAP_K else "bits"


def chosen_labels(
    link: Link, labels: str, list_size: int | None, taken: Sequence[str]
) -> tuple[str, int | None]:
    """The kind of labels, with `auto` settled, and their list size.

    `taken` are the kinds that the model takes, with `bits` first if it prefers them.
    """
    if labels == "auto":
        labels = "list" if list_size else _automatic(link, taken)
    if labels not in taken:
        raise InputError(f"this model learns from the bits sent, and takes no {labels} labels")
    list_size = (list_size or _DEFAULT_LIST) if labels == "list" else None
    if labels == "list" and not is_awgn(link.channel):
        raise InputError("list labels hold for AWGN alone; set `data.labels` to exact or bits")
    if labels != "bits" and is_awgn(link.channel):
        check_labels(link.code, list_size)
    elif labels != "bits":
        check_enumerable(link, "an exact label", "Set `data.labels=bits`.")
    return labels, list_size
