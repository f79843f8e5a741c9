"""The random parts of simulated frames, drawn on the device that is to hold them."""

import numpy as np
import torch
from torch import Tensor

from onn_polar.modulation.bpsk import BPSK
from onn_polar.simd import draws
from onn_polar.simd.draws import NORMALS, fill_normals
from onn_polar.simd.launch import Buffer, kernel, share


@kernel
def _noisy_bpsk(
    start: Buffer, groups: Buffer, y: Buffer, x: Buffer, deviations: Buffer, member: int, team: int
) -> None:
    """`y` lies in `groups`. A frame gets its symbols while its noise is still in the cache."""
    frames, n = y.shape
    # A run of NORMALS frames ends with a group, so no two threads meet in one.
    own = share(-(-frames // NORMALS), member, team)
    filled = own.start * n
    for frame in range(own.start * NORMALS, min(own.stop * NORMALS, frames)):
        if filled * NORMALS < (frame + 1) * n:
            end = min(max(filled + 16, -(-(frame + 1) * n // NORMALS)), own.stop * n, len(groups))
            fill_normals(start, groups, filled, end)
            filled = end
        row, deviation = np.uintp(frame), deviations[frame]
        for i in range(n):
            y[row, i] = y[row, i] * deviation + np.float32(1 - 2 * x[row, i])


class CpuNumbers:
    """They do not depend on the threads."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def bits(self, shape: tuple[int, int]) -> Tensor:
        return draws.bits(shape, self._rng)

    def uniform(self, count: int) -> Tensor:
        return torch.from_numpy(self._rng.random(count, np.float32))

    def normals(self, shape: tuple[int, int]) -> Tensor:
        return draws.normals(shape, self._rng)

    def noisy_bpsk(self, x: Tensor, deviations: Tensor) -> Tensor:
        """The symbols of the bits x [frames, n], plus `normals` times each frame's deviation."""
        groups, y = draws.empty_normals(tuple(x.shape))
        given = draws.new_start(self._rng), groups, y, x.numpy(), deviations.numpy()
        _noisy_bpsk(*given, team=len(groups) // draws.GROUPS_PER_THREAD)
        return torch.from_numpy(y)


class DeviceNumbers:
    """The same kinds of numbers, from torch's generator for a device."""

    def __init__(self, rng: np.random.Generator, device: torch.device | str) -> None:
        self._device = device
        self._generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    def bits(self, shape: tuple[int, int]) -> Tensor:
        generator, device = self._generator, self._device
        return torch.randint(2, shape, generator=generator, device=device, dtype=torch.int8)

    def uniform(self, count: int) -> Tensor:
        return torch.rand(count, generator=self._generator, device=self._device)

    def normals(self, shape: tuple[int, int]) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self._device)

    def noisy_bpsk(self, x: Tensor, deviations: Tensor) -> Tensor:
        noise = self.normals((len(x), x.shape[1])).mul_(deviations[:, None])
        return noise.add_(BPSK.symbols(x))
