"""Each callback's TensorBoard values, against the same quantities worked out in NumPy."""

import logging

import numpy as np
import pytest
from lightning.pytorch.loggers import TensorBoardLogger
from support.training import PAPER, trainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onn_polar import BitwiseONNModule, MLDecoder, PolarDataModule, callbacks
from onn_polar.parallel.ranks import Ranks
from onn_polar.seeds import Stream

STEPS, SIZE, WIDTH, RATE = 6, 24, 500, 0.05


def inputs(batch):
    """Bit 12's `binary` inputs. It is the fifth message bit."""
    return np.hstack([batch.y, batch.messages[:, :4]]).astype(float)


def kernel(z):
    norms = np.linalg.norm(z, axis=1)
    angles = np.arccos(np.clip(z @ z.T / np.outer(norms, norms), -1, 1))
    return z @ z.T * (np.pi - angles) / (2 * np.pi)


class Run:
    """Full-batch descent through Lightning, and again in NumPy for bit 12."""

    def __init__(self, folder):
        self.model = BitwiseONNModule(width=WIDTH, features="binary", lr=RATE, **PAPER)
        self.data = PolarDataModule(
            batch_size=SIZE, train_size=SIZE, val_size=500, val_ebno_db=[1, 3]
        )
        self.a = self.model.bank.signs[4].double().numpy()
        self.weights = [self.model.bank.weight[4, :, :20].detach().double().numpy()]
        names = ["MeanSquaredError", "NeuronDrift", "ErrorRates", "TheoryPredictions", "Dashboard"]
        attached = [*(getattr(callbacks, name)() for name in names), callbacks.GramSpectrum(10)]
        logger = TensorBoardLogger(folder, default_hp_metric=False)
        options = {"limit_val_batches": 1.0, "val_check_interval": 3, "log_every_n_steps": 1}
        trainer(max_steps=STEPS, logger=logger, callbacks=attached, **options).fit(
            self.model, datamodule=self.data
        )
        self.events = EventAccumulator(logger.log_dir).Reload()
        batch = self.data.samples.batch(0, Ranks())
        self.z, self.t = inputs(batch), batch.targets[:, 4].numpy()
        for _ in range(STEPS):
            w = self.weights[-1]
            weighted = (self.z @ w.T >= 0) * (self.output(self.z, w) - self.t)[:, None] * self.a
            self.weights.append(w - RATE * weighted.T @ self.z / (SIZE * WIDTH**0.5))

    def output(self, z, w):
        return np.maximum(z @ w.T, 0) @ self.a / WIDTH**0.5

    def series(self, tag):
        return {event.step: event.value for event in self.events.Scalars(tag)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("board"))


def test_training_mse(run):
    mse = [np.mean((run.output(run.z, w) - run.t) ** 2) for w in run.weights[:STEPS]]
    assert run.series("mse_db_train/bit_12") == pytest.approx(
        dict(enumerate(10 * np.log10(mse))), abs=1e-3
    )
    each = [
        10 ** (run.series(f"mse_db_train/bit_{bit}")[2] / 10) for bit in run.model.code.info_set
    ]
    assert run.series("train/mse_db")[2] == pytest.approx(10 * np.log10(np.mean(each)), abs=1e-4)
    assert run.series("train/loss")[2] == pytest.approx(np.mean(each) / 2, rel=1e-5)


def test_validation_mse(run):
    batch = next(iter(run.data.val_dataloader()))
    errors = {
        k: run.output(inputs(batch), run.weights[k]) - batch.targets[:, 4].numpy() for k in (3, 6)
    }
    expected = {k: 10 * np.log10(np.mean(e**2)) for k, e in errors.items()}
    assert run.series("mse_db_val/bit_12") == pytest.approx(expected, abs=1e-3)


def test_drift(run):
    moved = {k: np.linalg.norm(run.weights[k] - run.weights[0], axis=1) for k in (0, 3, 6)}
    assert run.series("drift_max/bit_12") == pytest.approx(
        {k: m.max() for k, m in moved.items()}, rel=1e-3
    )
    frobenius = {k: np.linalg.norm(m) for k, m in moved.items()}
    assert run.series("drift_frobenius/bit_12") == pytest.approx(frobenius, rel=1e-3)


def test_gram_spectrum_is_that_of_the_jacobian(run):
    z = inputs(run.data.source.draw(160, Stream.PROBE, 0))[:10]
    for step in (0, 6):
        slopes = (z @ run.weights[step].T >= 0) * run.a / WIDTH**0.5
        jacobian = (slopes[:, :, None] * z[:, None]).reshape(10, -1)
        spectrum = np.linalg.svd(jacobian, compute_uv=False) ** 2
        distance = np.linalg.norm(jacobian @ jacobian.T - kernel(z), 2)
        found = [
            run.series(f"gram_{name}/bit_12")[step] for name in ("smallest", "largest", "distance")
        ]
        assert found == pytest.approx([spectrum[-1], spectrum[0], distance], rel=1e-4)
    histogram = run.events.Histograms("gram_log10_eigenvalues/bit_12")[-1].histogram_value
    assert (histogram.num, histogram.sum) == pytest.approx((10, np.log10(spectrum).sum()), rel=1e-4)


def test_error_rates(run):
    mixed, _, last = run.data.val_dataloader()
    scaled = mixed._replace(y=run.model.bank.normalized(mixed.y))
    decoders = {"sequential": run.model.decoder(), "ml": MLDecoder(run.model.code)}
    for name, decoder in decoders.items():
        wrong = (decoder(last.y) != last.messages).numpy()
        assert run.series(f"val_3dB/bler_{name}")[6] == pytest.approx(wrong.any(axis=1).mean())
        assert run.series(f"val_3dB/ber_{name}")[6] == pytest.approx(wrong.mean())
    wrong = (run.output(inputs(scaled), run.weights[6]) >= 0) != mixed.messages[:, 4].numpy()
    assert run.series("errors_oracle/bit_12")[6] == pytest.approx(wrong.mean())
    assert run.series("val/bler_oracle") == run.series("val/bler_sequential")
    image = run.events.Images("val/error_rates")[-1]
    assert image.encoded_image_string.startswith(b"\x89PNG")
    assert image.width > 100


def test_predictions(run):
    gram, errors = kernel(run.z), run.output(run.z, run.weights[0]) - run.t
    smallest = np.linalg.eigvalsh(gram)[0]
    later = np.linalg.matrix_power(np.eye(SIZE) - RATE / SIZE * gram, 5) @ errors
    norm = np.linalg.norm(run.z, axis=1).max()
    expected = {
        "mse_db_linearised": 10 * np.log10(np.mean(later**2)),
        "mse_db_bound": 10 * np.log10((1 - RATE * smallest / (2 * SIZE)) ** 5 * np.mean(errors**2)),
        "drift_radius": 4 * norm * SIZE**0.5 * np.linalg.norm(errors) / (WIDTH**0.5 * smallest),
    }
    assert {name: run.series(f"theory_{name}/bit_12")[5] for name in expected} == pytest.approx(
        expected, rel=1e-4
    )


def test_predictions_say_once_why_they_do_not_apply(tmp_path, caplog):
    logger = TensorBoardLogger(tmp_path, default_hp_metric=False)
    attached = [callbacks.MeanSquaredError(), callbacks.TheoryPredictions()]
    with caplog.at_level(logging.INFO, "onn_polar"):
        trainer(max_steps=3, logger=logger, callbacks=attached).fit(
            BitwiseONNModule(width=4), datamodule=PolarDataModule(batch_size=8)
        )
    assert caplog.text.count("full-batch") == 1
    tags = EventAccumulator(logger.log_dir).Reload().Tags()["scalars"]
    assert tags
    assert not [tag for tag in tags if tag.startswith("theory")]


def test_dashboard(run):
    assert (
        b"model.width" in run.events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    )
    assert "custom_scalars__config__" in run.events.Tags()["tensors"]
