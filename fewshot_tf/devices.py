"""Finds the device to compute on, and the precision that is fast there."""

import contextlib
import dataclasses
import os
from pathlib import Path

import tensorflow as tf

from fewshot_tf.config import Config


@dataclasses.dataclass(frozen=True)
class Device:
    name: str
    precision: str  # Of the backbone. Weights stay float32, and heads solve in float64.
    xla: bool

    def __str__(self) -> str:
        return f"{self.name}, {self.precision}{', XLA' if self.xla else ''}"


PORTABLE = Device("any device", "float32", xla=False)


def choose_device(precision: str = "auto") -> Device:
    """The GPUs if there are any, or else the CPU.

    bfloat16 is many times slower where the hardware lacks it, and XLA slows convolutions on a
    CPU, so each is used only where it helps.
    """
    Config(precision=precision)  # Refuses any other name.
    gpus = tf.config.list_physical_devices("GPU")
    if gpus:
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        name = f"{len(gpus)} x GPU ({details[0].get('device_name', 'unknown')})"
        has_bfloat16 = all(one.get("compute_capability", (0, 0)) >= (8, 0) for one in details)
        # The backbone is fast through bfloat16, and what is left in float32 is meant to be exact.
        tf.config.experimental.enable_tensor_float_32_execution(False)
        with contextlib.suppress(RuntimeError):  # The calling program has set the GPUs up.
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
    else:
        name, has_bfloat16 = "CPU", _cpu_has_bfloat16()
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16 else "float32"
    return Device(name, precision, uses_xla(default=bool(gpus)))


def uses_xla(default: bool) -> bool:
    """`FEWSHOT_XLA`, set to 0 or 1, overrides the default."""
    return {"0": False, "1": True}.get(os.environ.get("FEWSHOT_XLA", ""), default)


def _cpu_has_bfloat16() -> bool:
    """Whether the processor has the instructions, and oneDNN is there to use them."""
    info = Path("/proc/cpuinfo")
    flags = set(info.read_text().split()) if info.exists() else set()
    return bool(flags & {"avx512_bf16", "amx_bf16"}) and os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
