"""The frames and labels that the data module gives."""

import pytest
import torch
from support.training import take, trainer

from onn_polar import BitwiseONNModule, InputError, PolarCode, PolarDataModule, soft_targets
from onn_polar.parallel.ranks import Ranks


def test_batches_carry_exact_targets_over_the_whole_range():
    code = PolarCode.construct(16, 5)
    first, second = take(PolarDataModule(code, "-2:6", 4000).train_dataloader(), 2)
    torch.testing.assert_close(first.targets, soft_targets(code, *first[:3]))
    levels = -10 * torch.log10(2 * code.rate * first.noise_var)
    assert levels.quantile(torch.tensor([0, 0.5, 1])).tolist() == pytest.approx([-2, 2, 6], abs=0.2)
    assert not torch.equal(first.messages, second.messages)


@pytest.mark.parametrize(
    ("k", "options", "labels"),
    [(14, {}, ("exact", None)), (15, {}, ("list", 8)), (8, {"list_size": 4}, ("list", 4))],
)
def test_labels_are_exact_where_cheap(k, options, labels):
    data = PolarDataModule(PolarCode.construct(32, k), batch_size=8, **options)
    [batch] = take(data.train_dataloader(), 1)
    assert (data.source.labels, data.source.list_size) == labels
    torch.testing.assert_close(batch.targets, soft_targets(data.code, *batch[:3], labels[1]))


def test_a_fixed_set_is_the_same_in_every_pass_and_for_every_batch_size(code):
    def passes(batch_size, steps):
        data = PolarDataModule(code, batch_size=batch_size, train_size=5000)
        return torch.cat([batch.y for batch in take(data.train_dataloader(), steps)]).split(5000)

    first, second = passes(1500, 8)
    assert len(first.unique(dim=0)) == 5000
    assert not torch.equal(first, second)
    assert torch.equal(first.unique(dim=0), second.unique(dim=0))
    assert all(torch.equal(first, full) for full in passes(9999, 2))


def test_training_validation_and_test_share_no_frame(code):
    data = PolarDataModule(
        code, 2.0, val_size=900, val_ebno_db=1, test_size=900, test_ebno_db=[1, 2]
    )
    batches = [*take(data.train_dataloader(), 3), *data.val_dataloader(), *data.test_dataloader()]
    noise = torch.cat(
        [(b.y - 1 + 2 * code.encode(b.messages)) / b.noise_var.sqrt()[:, None] for b in batches]
    )
    assert len(noise[:, :3].round(decimals=3).unique(dim=0)) == len(noise) == 3 * 1024 + 4 * 900


@pytest.mark.parametrize("train_size", [None, 7])
def test_the_ranks_shares_make_up_the_batch(code, train_size):
    samples = PolarDataModule(code, batch_size=5, train_size=train_size).samples
    for step in range(4):
        shares = [samples.batch(step, Ranks(rank, 3)).targets for rank in range(3)]
        torch.testing.assert_close(torch.cat(shares), samples.batch(step, Ranks()).targets)


def test_epochs_are_passes_over_a_fixed_set():
    run = trainer(max_epochs=3)
    run.fit(BitwiseONNModule(width=2), datamodule=PolarDataModule(batch_size=4, train_size=10))
    assert run.global_step == 9
    with pytest.raises(InputError, match="no epochs"):
        trainer(max_epochs=3).fit(BitwiseONNModule(width=2), datamodule=PolarDataModule())


def test_data_for_another_code_is_refused():
    data = PolarDataModule(PolarCode.construct(16, 4))
    with pytest.raises(InputError, match="the data is for"):
        trainer(max_steps=1).fit(BitwiseONNModule(width=2), datamodule=data)


def test_the_data_module_comes_back_with_its_channel(receiver):
    data = PolarDataModule.load_from_checkpoint(receiver)
    assert (str(data.channel), data.ebno_db, data.val_size) == ("nonlinear", (6, 6), 300)
