"""Lightning's picture of a SLURM job, without the parts that get in the way."""

import os

from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from onn_polar.errors import InputError


class SlurmJob(SLURMEnvironment):
    """It does not requeue itself, since the job would go on from any run's `hpc_ckpt` file."""

    def __init__(self) -> None:
        super().__init__(auto_requeue=False)

    @staticmethod
    def _validate_srun_variables() -> None:
        """One process can run in any job, so this waits for `validate_settings`."""

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        if self.world_size() > 1 and "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise InputError(
                "every node needs the same number of processes: start this SLURM job with "
                f"--nodes {num_nodes} --ntasks-per-node {num_devices}, in place of --ntasks"
            )
        super().validate_settings(num_devices, num_nodes)


def slurm_plugins() -> list[SlurmJob]:
    """What a Trainer or a Fabric is to be given here. Within a job, torchrun has the say."""
    return [SlurmJob()] if SlurmJob.detect() and not TorchElasticEnvironment.detect() else []
