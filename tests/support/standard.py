"""TS 38.212 step by step, one bit at a time. It shares nothing with the package but the tables."""

from fractions import Fraction
from math import ceil, log2

from onn_polar.coding.construction import standard_table

POWERS = {
    "crc6": (6, 5, 0),
    "crc11": (11, 10, 9, 5, 0),
    "crc16": (16, 12, 5, 0),
    "crc24a": (24, 23, 18, 17, 14, 11, 10, 7, 6, 5, 4, 3, 1, 0),
    "crc24b": (24, 23, 6, 5, 1, 0),
    "crc24c": (24, 23, 21, 20, 17, 15, 13, 12, 8, 4, 2, 1, 0),
}


def parity(a, powers):
    """5.1, by long division."""
    length = powers[0]
    rest = [*a, *[0] * length]
    for i in range(len(a)):
        if rest[i]:
            for power in powers:
                rest[i + length - power] ^= 1
    return rest[len(a) :]


def mother_size(k, e, n_max):
    """5.3.1."""
    n1 = ceil(log2(e))
    if e <= Fraction(9, 8) * 2 ** (n1 - 1) and Fraction(k, e) < Fraction(9, 16):
        n1 -= 1
    return 2 ** max(min(n1, ceil(log2(8 * k)), n_max), 5)


def input_interleaved(c):
    """5.3.1.1."""
    shift = 164 - len(c)
    return [c[m - shift] for m in standard_table("input_interleaver") if m >= shift]


def subblock_pattern(size):
    """5.4.1.1."""
    p = standard_table("subblock_interleaver")
    return [p[32 * n // size] * (size // 32) + n % (size // 32) for n in range(size)]


def information_positions(k, e, size, n_pc):
    """5.4.1.1, the least reliable first."""
    j, frozen = subblock_pattern(size), set()
    if e < size and Fraction(k, e) <= Fraction(7, 16):
        frozen = {j[n] for n in range(size - e)}
        if e >= Fraction(3 * size, 4):
            frozen |= set(range(ceil(Fraction(3 * size, 4) - Fraction(e, 2))))
        else:
            frozen |= set(range(ceil(Fraction(9 * size, 16) - Fraction(e, 4))))
    elif e < size:
        frozen = {j[n] for n in range(e, size)}
    left = [q for q in standard_table("reliability") if q < size and q not in frozen]
    assert len(left) >= k + n_pc
    return left[-(k + n_pc) :]


def transformed(u):
    if len(u) == 1:
        return u
    first, second = transformed(u[: len(u) // 2]), transformed(u[len(u) // 2 :])
    return [a ^ b for a, b in zip(first, second, strict=True)] + second


def polar_encoded(c, e, n_max, n_pc=0, n_wm=0):
    """5.3.1.2."""
    size = mother_size(len(c), e, n_max)
    q = information_positions(len(c), e, size, n_pc)
    pc = q[: n_pc - n_wm]
    if n_wm:
        weights = {i: sum(transformed([int(n == i) for n in range(size)])) for i in q[n_pc:]}
        pc.append([i for i in weights if weights[i] == min(weights.values())][-1])
    u, y, bits, used = [], [0] * 5, iter(c), set(q)
    for n in range(size):
        y = [*y[1:], y[0]]
        if n in pc:
            u.append(y[0])
        elif n in used:
            u.append(next(bits))
            y[0] ^= u[-1]
        else:
            u.append(0)
    return transformed(u)


def selected(d, k, e):
    """5.4.1.1 and 5.4.1.2."""
    size = len(d)
    y = [d[j] for j in subblock_pattern(size)]
    if e >= size:
        return [y[i % size] for i in range(e)]
    return [y[i + size - e] if Fraction(k, e) <= Fraction(7, 16) else y[i] for i in range(e)]


def channel_interleaved(e):
    """5.4.1.3."""
    t = next(t for t in range(len(e) + 1) if t * (t + 1) // 2 >= len(e))
    bits = iter(e)
    v = [[next(bits, None) for _ in range(t - i)] for i in range(t)]
    return [v[i][j] for j in range(t) for i in range(t - j) if v[i][j] is not None]


def uci(a, total):
    """6.3.1.2 to 6.3.1.5, with 5.2.1."""
    count = 2 if (len(a) >= 360 and total >= 1088) or len(a) >= 1013 else 1
    each, e, g = ceil(len(a) / count), total // count, []
    filled = [0] * (each * count - len(a)) + a
    for r in range(count):
        c = filled[r * each : (r + 1) * each]
        c += parity(c, POWERS["crc6" if len(a) <= 19 else "crc11"])
        pc = (3, int(e - len(c) + 3 > 192)) if 18 <= len(c) <= 25 else (0, 0)
        g += channel_interleaved(selected(polar_encoded(c, e, 10, *pc), len(c), e))
    return g + [0] * (total - len(g))


def downlink(c, e):
    return selected(polar_encoded(input_interleaved(c), e, 9), len(c), e)


def bch(a):
    """7.1.3 to 7.1.5."""
    return downlink(a + parity(a, POWERS["crc24c"]), 864)


def dci(a, e, rnti):
    """7.3.2 to 7.3.4."""
    c = a + parity([1] * 24 + a, POWERS["crc24c"])
    for i, bit in enumerate(f"{rnti:016b}"):
        c[len(a) + 8 + i] ^= int(bit)
    return downlink(c, e)
