"""Which settings have no effect, given the others."""

import dataclasses
from typing import Any

from fewshot_tf.errors import FewShotError
from fewshot_tf.heads import HEADS
from fewshot_tf.networks.from_scratch import BACKBONES
from fewshot_tf.run_settings import DEFAULTS, HeadSettings, RunSettings
from fewshot_tf.training.request import Request


def without_effect(settings: RunSettings) -> dict[str, str]:
    """Each such setting, with the circumstance that it has no effect in."""
    head, training = settings.head.head, settings.training
    taken = HEADS[head].options() if head in HEADS else ()
    options = [field.name for field in dataclasses.fields(HeadSettings) if field.name != "head"]
    idle = {name: f"with the {head} head" for name in options if name not in taken}
    if training.whole_class == 1:
        # No episode goes through the head in training, and nulling then has no references.
        unused = ["swap_roles", *(taken if head == "nulling" else ())]
        idle |= dict.fromkeys(unused, "with --whole_class=1")
    elif head == "nulling" and not settings.head.normalize:
        idle["unit_references"] = "with --nonormalize"
    if head == "maml" and training.precision == "bfloat16":
        idle["precision"] = "with the maml head, which computes in float32"
    if training.schedule != "step":
        idle["halve_every"] = "without --schedule=step"
    if training.freeze and training.optimizer == "muon" and head != "relation":
        idle["optimizer"] = "with --freeze, which leaves no convolution to train"
    if settings.network.backbone != "conv4":
        idle |= dict.fromkeys(["pooling", "average_window"], "without --backbone=conv4")
    backbone = BACKBONES.get(settings.network.backbone)
    if not (backbone and backbone.averages):
        reason = "without --backbone=conv8, resnet10 or resnet12"
        idle |= dict.fromkeys(["weighted_mean", "every_place"], reason)
    if not training.whole_class:
        idle["every_place"] = "without --whole_class"
    if training.whole_class < 1 or settings.data.rotations:
        idle["turned_classes"] = "with --rotations, or without --whole_class=1"
    if not settings.augment.distort:
        idle["fade"] = "without --distort"
    return {name: reason for name, reason in idle.items() if name in DEFAULTS}


def effective(request: Request) -> dict[str, Any]:
    """The settings that have an effect. Any other that the user named is refused."""
    idle = without_effect(RunSettings.from_flat(request.values))
    for name, value in request.given.items():
        is_switched_off = not value and not DEFAULTS[name]  # It then asks for nothing.
        if name in idle and not is_switched_off:
            raise FewShotError(f"--{name} has no effect {idle[name]}. Leave it out.")
    return {name: value for name, value in request.values.items() if name not in idle}
