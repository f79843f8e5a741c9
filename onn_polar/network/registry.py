"""Input features by name."""

from onn_polar.network.features import Binary, Coset, Features, Signed
from onn_polar.network.guided import Guided
from onn_polar.user_classes import class_name, find_class

BUILT_IN: dict[str, type[Features]] = {
    "binary": Binary,
    "signed": Signed,
    "coset": Coset,
    "guided": Guided,
}


def features_name(kind: type[Features]) -> str:
    """The name that a checkpoint records."""
    names = {built_in: name for name, built_in in BUILT_IN.items()}
    return names.get(kind, class_name(kind))


def features_class(given: object) -> type[Features]:
    return find_class("features", given, Features, BUILT_IN)
