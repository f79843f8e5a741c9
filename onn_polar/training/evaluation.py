"""What one pass over the validation or test frames adds up, on all ranks."""

from collections import defaultdict
from dataclasses import dataclass, field

import torch

from onn_polar.evaluation.tally import Row, Tally


@dataclass
class Evaluation:
    """A tally for each Eb/N0, where None is the training distribution, and that one's loss."""

    tallies: dict[float | None, Tally] = field(default_factory=dict)
    loss: float = 0.0
    frames: int = 0

    def over_ranks(self, ranks: int) -> "Evaluation":
        """The sum of all ranks' own. Every rank must call this."""
        if ranks == 1:
            return self
        parts = [self] * ranks
        torch.distributed.all_gather_object(parts, self)
        by_level = defaultdict(list)
        for part in parts:
            for level, tally in part.tallies.items():
                by_level[level].append(tally)
        return Evaluation(
            {level: sum(rest, first) for level, (first, *rest) in by_level.items()},
            sum(part.loss for part in parts),
            sum(part.frames for part in parts),
        )


def rate_scalars(stage: str, rows: list[Row]) -> dict[str, float]:
    """The rates of a `val` or `test` stage, by the tags that they are logged under."""
    scalars = {}
    for row in rows:
        level = "" if row["ebno_db"] is None else f"_{row['ebno_db']:g}dB"
        for rate in ("bler", "ber"):
            name = f"{rate}_{row['decoder']}"
            tag = f"val{level}/{name}" if stage == "val" else f"test/{name}{level}"
            scalars[tag] = row[rate]
    return scalars
