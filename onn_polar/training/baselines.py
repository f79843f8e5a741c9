"""The decoders that are counted beside a trained one, on the same frames."""

from collections.abc import Callable
from typing import TypeAlias

from torch import Tensor

from onn_polar.channels.awgn import is_awgn
from onn_polar.coding.base import Code
from onn_polar.decoders.ml import MLDecoder
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import FITTED, KNOWN, LinearModels, channel_baseline, on_channel
from onn_polar.receiver.exact import CHEAP_K
from onn_polar.training.batches import Batch

Baseline: TypeAlias = Callable[[Batch], Tensor]

_ML_UP_TO_K = 16


def _on_batches(decoder: Callable[..., Tensor]) -> Baseline:
    def decode(batch: Batch) -> Tensor:
        scrambler = () if batch.scrambler is None else (batch.scrambler,)
        return decoder(batch.y, batch.noise_var, *scrambler)

    return decode


def _for_awgn(code: Code, link: Link | None, own_loader: bool) -> dict[str, Callable[..., Tensor]]:
    """Beside a decoder that takes its frames for AWGN. Nothing says that a recording is."""
    if code.k <= _ML_UP_TO_K and (link or own_loader):
        return {"ml": MLDecoder(code)}
    return {"scl8" + "-minsum" * (link is None): SCLDecoder(code, 8, min_sum=link is None)}


def baselines(
    code: Code,
    link: Link | None,
    fitted: LinearModels | None,
    list_size: int,
    own_loader: bool,
) -> dict[str, Baseline]:
    """`link` is None unless the frames are simulated, and `fitted` unless a channel is learned."""
    found: dict[str, Callable[..., Tensor]] = {}
    if fitted is None and (link is None or is_awgn(link.channel)):
        found = _for_awgn(code, link, own_loader)
    elif link:
        found[f"scl{list_size}"] = on_channel("", SCLDecoder(code, list_size), link)
    for kind in FITTED:
        if fitted and fitted.fitted and not (link and kind == "awgn-scl"):
            found[f"{kind}{list_size}"] = fitted.decoder(kind, code, list_size)
    if link and link.channel.has_likelihood and not is_awgn(link.channel):
        found |= {f"{kind}{list_size}": channel_baseline(kind, link, list_size) for kind in KNOWN}
        if code.k <= CHEAP_K:
            found["ml"] = on_channel("", MLDecoder(code), link)
    return {name: _on_batches(decoder) for name, decoder in found.items()}
