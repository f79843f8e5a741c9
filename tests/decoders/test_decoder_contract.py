"""What every decoder promises, the trained banks included."""

import numpy as np
import pytest
import torch
from support.frames import block_errors, frames

from onn_polar import (
    BPDecoder,
    InputError,
    MLDecoder,
    NRCode,
    OSDDecoder,
    PolarCode,
    SCDecoder,
    SCLDecoder,
    load_decoder,
)
from onn_polar.network.normalization import scaled

BASELINES = {
    "sc": SCDecoder,
    "sc-minsum": lambda code: SCDecoder(code, min_sum=True),
    "scl5": lambda code: SCLDecoder(code, 5),
    "scl256-minsum": lambda code: SCLDecoder(code, 256, min_sum=True),
    "ml": MLDecoder,
    "bp": BPDecoder,
    "osd1": lambda code: OSDDecoder(code, 1),
}
BANKS = {
    "bank": ("checkpoint", 1),
    "bank@list4": ("checkpoint", 4),
    "guided": ("guided_checkpoint", 1),
    "guided@list3": ("guided_checkpoint", 3),
}


@pytest.fixture(params=[*BASELINES, *BANKS])
def decoder(request, code):
    if request.param in BASELINES:
        return BASELINES[request.param](code)
    fixture, list_size = BANKS[request.param]
    return load_decoder(request.getfixturevalue(fixture), list_size)


def test_noiseless_round_trip(decoder):
    messages = frames(decoder.code, 300, 0.0).messages
    assert torch.equal(decoder(1.0 - 2 * decoder.code.encode(messages), 0.5), messages)


@pytest.mark.parametrize("batch", [(), (0,), (1,), (2, 3), (2, 0, 3)])
def test_shapes_and_kinds(decoder, batch):
    y = np.ones((*batch, decoder.code.n))
    for given, kind, dtype in [
        (y, np.ndarray, np.int8),
        (torch.tensor(y).half(), torch.Tensor, torch.int8),
    ]:
        bits = decoder(given, np.full(batch, 0.5))
        assert (type(bits), bits.dtype, tuple(bits.shape)) == (
            kind,
            dtype,
            (*batch, decoder.code.k),
        )


def test_a_frame_does_not_depend_on_its_batch_or_on_memory_layout(decoder):
    y, _, noise_var = frames(decoder.code, 101, (-2.0, 4.0))
    before = y.clone()
    whole = decoder(y, noise_var)
    assert torch.equal(y, before)
    assert torch.equal(whole[40], decoder(y[40], noise_var[40].item()))
    odd = np.asfortranarray(y.numpy().astype(">f8"))[::-1]
    odd.flags.writeable = False
    assert np.array_equal(whole.flip(0), decoder(odd, noise_var.flip(0)))
    assert torch.equal(whole, decoder(y.requires_grad_(), noise_var[:, None]))


@pytest.mark.parametrize("noise_var", [1e-40, 1e-6, 1e6])
def test_extreme_noise_levels(decoder, noise_var):
    y, messages, _ = frames(decoder.code, 50, 30.0)
    assert torch.equal(decoder(y, noise_var), messages)


@pytest.mark.parametrize("gain", [1e-30, 1e30, 3e38])
def test_an_extreme_gain_is_harmless(decoder, gain):
    messages = frames(decoder.code, 20, 0.0).messages
    y = gain * (1.0 - 2 * decoder.code.encode(messages))
    assert torch.equal(decoder(y, gain), messages)


def test_silence_decodes_as_zeros_by_the_rule_for_ties(code):
    for make in BASELINES.values():
        assert not make(code)(np.zeros((3, code.n)), 1.0).any()


def test_noise_level_is_optional_exactly_where_it_is_unused(decoder):
    y = frames(decoder.code, 200, 0.0).y
    if decoder.needs_noise_var:
        with pytest.raises(InputError, match="noise_var"):
            decoder(y)
    else:
        assert torch.equal(decoder(y), decoder(y, 7.0))


def test_llrs_decode_as_their_samples_do(decoder):
    y, _, noise_var = frames(decoder.code, 600, (-1.0, 12.0))
    llr = 2 * y / noise_var[:, None]
    assert torch.equal(decoder.decode_llr(llr, noise_var), decoder(y, noise_var))
    bits = decoder.decode_llr(llr.numpy().reshape(2, 300, -1))
    assert (type(bits), bits.dtype, bits.shape) == (np.ndarray, np.int8, (2, 300, decoder.code.k))
    assert decoder.decode_llr(llr[:0]).shape == (0, decoder.code.k)


def test_llrs_need_no_noise_level(decoder):
    y, _, noise_var = frames(decoder.code, 500, 2.0)
    llr = 2 * y / noise_var[:, None]
    told, untold = (decoder.decode_llr(llr, level) for level in (noise_var, None))
    assert torch.equal(untold[7], decoder.decode_llr(llr[7]))
    assert torch.equal(told, untold)


@pytest.mark.parametrize("noise_var", [None, 10**-0.1])
def test_certain_bits_only_help(decoder, noise_var):
    y, messages, levels = frames(decoder.code, 2000, 1.0)
    llr, symbols = 2 * y / levels[:, None], 1.0 - 2 * decoder.code.encode(messages)
    before = block_errors(decoder.decode_llr(llr, noise_var), messages)
    for size in (50, 100, 1e4, 3e38, np.inf):
        assert torch.equal(decoder.decode_llr(size * symbols[:200], noise_var), messages[:200]), (
            size
        )
        some = torch.where(torch.arange(decoder.code.n) % 3 == 0, size * symbols, llr)
        assert block_errors(decoder.decode_llr(some, noise_var), messages) < 0.7 * before, size


def test_nothing_outweighs_a_certain_bit():
    code = PolarCode(16, [15])
    for make in BASELINES.values():
        assert make(code).decode_llr(np.array([np.inf] + [-1e6] * 15)) == 0
    with pytest.raises(InputError, match=r"llr\[3\] is nan"):
        MLDecoder(code).decode_llr(np.array([1, 1, np.inf, np.nan] * 4))


def test_a_list_is_distinct_words_in_order_of_cost_and_starts_with_the_decision(decoder):
    if not hasattr(decoder, "candidates"):
        pytest.skip("it keeps no list")
    y, _, noise_var = frames(decoder.code, 60, 0.0)
    llr = (2 * y / noise_var[:, None]).view(2, 30, -1)
    found = decoder.candidates(llr, noise_var[0])
    assert found.messages.shape == (2, 30, decoder.list_size, decoder.code.k)
    assert torch.equal(found.select(), found.messages[:, :, 0])
    assert torch.equal(found.select(), decoder.decode_llr(llr, noise_var[0]))
    assert torch.equal(found.costs, found.costs.sort().values)
    # Every kind of cost is the word's negative log-likelihood, up to a frame's scale and constant.
    seen = llr
    if hasattr(decoder, "bank"):
        seen = scaled(y, decoder.bank.amplitude).view_as(llr)
    against = (decoder.code.encode(found.messages) * seen[:, :, None]).sum(dim=3)
    gaps = (found.costs - found.costs[..., :1]) - (against - against[..., :1])
    assert gaps[found.costs.isfinite()].abs().max() < 1e-3
    for words, costs in zip(found.messages[0], found.costs[0], strict=True):
        assert len(words[costs.isfinite()].unique(dim=0)) == costs.isfinite().sum()
    assert decoder.candidates(llr[:0]).select().shape == (0, 30, decoder.code.k)


def test_a_check_or_another_metric_chooses_from_the_list(code):
    y, messages, noise_var = frames(code, 300, 0.0)
    found = SCLDecoder(code, 256).candidates(2 * y / noise_var[:, None])
    parity = found.messages.sum(dim=2) % 2
    distance = (code.encode(found.messages) * y[:, None]).sum(dim=2)
    best_even = found.messages[torch.arange(300), (distance + 1e6 * parity).argmin(dim=1)]
    assert torch.equal(found.select(allowed=parity == 0), best_even)
    assert torch.equal(found.select(allowed=parity == 2), MLDecoder(code)(y))
    assert torch.equal(found.select((found.messages != messages[:, None]).sum(dim=2)), messages)
    with pytest.raises(InputError, match="one value for each candidate"):
        found.select(distance[0])


def test_bad_input_is_refused(decoder):
    y = np.ones((4, decoder.code.n))
    holed = y.copy()
    holed[2, 1] = np.nan
    cases = [
        (y.T, 1, "shape"),
        (holed, 1, r"y\[2, 1\]"),
        (y * 1j, 1, "real"),
        (y, 0, "above 0"),
        (y, [1, 2], "per frame"),
    ]
    for samples, noise_var, cause in cases:
        with pytest.raises(InputError, match=cause):
            decoder(samples, noise_var)


@pytest.mark.gpu
def test_tensors_come_back_on_their_gpu(decoder):
    y, _, noise_var = frames(decoder.code, 200, 2.0)
    bits = decoder(y.cuda(), noise_var.cuda())
    assert bits.is_cuda
    assert torch.equal(bits.cpu(), decoder(y, noise_var))


@pytest.mark.parametrize("bit_reversed", [False, True])
@pytest.mark.parametrize(
    ("n", "k"), [(2, 1), (2, 2), (4, 3), (8, 8), (1024, 1), (1024, 12), (1024, 1024)]
)
def test_baselines_cover_every_size(n, k, bit_reversed):
    code = PolarCode.construct(n, k, "5g", bit_reversed=bit_reversed)
    y, messages, noise_var = frames(code, 5, 16.0)
    for name, make in BASELINES.items():
        if name != "ml" or k <= 20:
            assert torch.equal(make(code)(y, noise_var), messages), name


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("k", "n"), [(20, 54), (400, 1101)])  # one block, and two with a spare bit
def test_min_sum_finds_a_bad_sample_anywhere(k, n, bad):
    for size in (1, 16):
        decoder = SCLDecoder(NRCode("uci", k=k, n=n), size, min_sum=True)
        for frame, column in ((0, 0), (33, n - 3), (69, n - 1)):
            y = np.full((70, n), 1e300)  # finite, though not as float32
            assert not decoder(y).any()
            y[frame, column] = bad
            with pytest.raises(InputError, match=rf"y\[{frame}, {column}\] is"):
                decoder(y)


def test_hard_bits_are_not_taken_for_samples(decoder):
    messages = frames(decoder.code, 20, 0.0).messages
    words = decoder.code.encode(messages)
    for given in (words, words.numpy().astype(float), words.tolist()):
        with pytest.raises(InputError, match=r"1 - 2 \* bits"):
            decoder(given, 1.0)
    assert torch.equal(decoder(1 - 2 * words, 1.0), messages)
