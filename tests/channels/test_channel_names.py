"""Naming a channel, by text, dict or object."""

import pytest

from onn_polar import InputError
from onn_polar.channels.registry import as_channel


def test_every_way_to_name_a_channel():
    text = "proakis_b+correlated(correlation=0.5)"
    parameters = {"correlation": 0.5}
    name = {"name": "proakis_b+correlated"}
    for given in (text, name | parameters, name | {"parameters": parameters}, as_channel(text)):
        assert str(as_channel(given)) == text
    assert (
        str(as_channel({"taps": (1, 0.5), "fading": True})) == "awgn(taps=[1.0, 0.5], fading=True)"
    )
    assert type(as_channel("awgn(taps=[1], fading=false)")).__name__ == "AWGN"
    assert as_channel("support.own_classes.Quadrature(gain=3)").parameters == {"gain": 3}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("proakis", "unknown channel 'proakis'"),
        ("dicode+epr4", "set taps"),
        ("awgn(tap=[1])", "no parameter 'tap'"),
        ("awgn(taps=[0, 0])", "not all 0"),
        ("awgn(taps=[1", "cannot read"),
        ("awgn(taps=print(1))", "cannot read"),
        ("awgn(burst_enter=0.5)", "need a burst_variance"),
        ("correlated(correlation=1)", "correlation must be"),
        ("student_t(degrees_of_freedom=2)", "above 2"),
        ("support.own_classes.Quadrature(size=2)", "cannot make"),
        ("pathlib.Path", "must be your own subclass"),
    ],
)
def test_a_wrong_channel_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        as_channel(given)


def test_a_transmit_with_too_few_arguments_is_told_the_signature(monkeypatch):
    monkeypatch.setattr("support.own_classes.Quadrature.transmit", lambda self, symbols, noise: 0)
    with pytest.raises(InputError, match=r"transmit\(self, symbols, noise, noise_var, rng\)"):
        as_channel("support.own_classes.Quadrature")
