"""The decoders that are counted beside a trained one, on the same frames."""

from onn_polar.channels.awgn import is_awgn
from onn_polar.coding.base import Code
from onn_polar.decoders.adapters import AssumingAWGN
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.likelihoods import CHEAP_K
from onn_polar.decoders.ml import ChannelMLDecoder, MLDecoder
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.detectors.linear import LinearModels
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import FITTED, KNOWN, baseline_receiver, channel_baseline

_ML_UP_TO_K = 16


def _for_awgn(code: Code, link: Link | None, own_loader: bool) -> dict[str, Decoder]:
    """Beside a decoder that takes its frames for AWGN. Nothing says that a recording is."""
    if code.k <= _ML_UP_TO_K and (link or own_loader):
        return {"ml": MLDecoder(code)}
    if link:
        return {"scl8": SCLDecoder(code, 8)}
    return {"scl8-minsum": SCLDecoder(code, 8, min_sum=True)}


def baselines(
    code: Code, link: Link | None, fitted: LinearModels | None, list_size: int, own_loader: bool
) -> dict[str, Decoder]:
    """`link` is None unless the frames are simulated, and `fitted` unless a channel is learned."""
    found: dict[str, Decoder] = {}
    if fitted is None and (link is None or is_awgn(link.channel)):
        found = _for_awgn(code, link, own_loader)
    elif link:
        found[f"scl{list_size}"] = AssumingAWGN(SCLDecoder(code, list_size), link.channel)
    for kind, member in FITTED.items():
        if fitted and (detector := fitted.fitted.get(member)) and not (link and kind == "awgn-scl"):
            found[f"{kind}{list_size}"] = baseline_receiver(kind, detector, code, list_size)
    if link and link.channel.has_likelihood and not is_awgn(link.channel):
        found |= {f"{kind}{list_size}": channel_baseline(kind, link, list_size) for kind in KNOWN}
        if code.k <= CHEAP_K:
            found["ml"] = ChannelMLDecoder(link)
    return found
