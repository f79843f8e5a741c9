"""Confidence limits for error rates."""

from scipy.special import betainccinv, betaincinv


def upper_limit(errors: float, trials: float, miss: float) -> float:
    """The Clopper-Pearson limit that the true rate exceeds with probability at most `miss`.

    >>> round(upper_limit(0, 1000, 0.05), 6)  # 1 - 0.05 ** (1 / 1000)
    0.002991
    """
    return 1.0 if errors >= trials else float(betainccinv(errors + 1, trials - errors, miss))


def lower_limit(errors: float, trials: float, miss: float) -> float:
    """The Clopper-Pearson limit that the true rate is below with probability at most `miss`."""
    return 0.0 if errors <= 0 else float(betaincinv(errors, trials - errors + 1, miss))


def clopper_pearson(errors: float, trials: float, confidence: float = 0.95) -> tuple[float, float]:
    """The exact two-sided interval for independent trials."""
    miss = (1 - confidence) / 2
    return lower_limit(errors, trials, miss), upper_limit(errors, trials, miss)


def bit_error_interval(
    errors: float, squares: float, frames: float, bits: int, confidence: float = 0.95
) -> tuple[float, float]:
    """An approximate two-sided interval for a BER whose errors come in blocks.

    Frames are independent and bits are not. `errors` and `squares` are the sums over frames of
    the number of wrong bits and of its square. Their ratio is the size of an error burst, and the
    interval is Clopper-Pearson's in units of bursts. The upper limit allows for one more frame
    with every bit wrong, so it stays safe when few errors were seen. If every wrong frame is
    wholly wrong, or none is wrong, this is the interval for the block error rate.
    """
    miss = (1 - confidence) / 2
    total = frames * bits
    burst = squares / errors if errors else bits
    low = lower_limit(errors / burst, total / burst, miss)
    burst = (squares + bits**2) / (errors + bits)
    padded = (errors + bits) / burst - 1
    return low, upper_limit(padded, padded + (total - errors) / burst, miss)
