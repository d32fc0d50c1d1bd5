"""The project's backbones in plain PyTorch, or from timm. Each gives feature maps."""

import timm
import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self.body(maps) + self.shortcut(maps)


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.BatchNorm2d(outputs)]


def conv4(channels: int, rounds_up: bool) -> nn.Module:
    pool = nn.MaxPool2d(2, ceil_mode=rounds_up)
    return nn.Sequential(
        *(m for c in (channels, 64, 64, 64) for m in (*conv(c, 64), nn.ReLU(), pool))
    )


def strided(channels: int, plan: list[tuple[int, int, int]]) -> nn.Module:
    layers: list[nn.Module] = []
    for filters, size, stride in plan:
        layer = nn.Sequential(*conv(channels, filters, size, stride), nn.ReLU())
        layers.append(Residual(layer, nn.Identity()) if filters == channels else layer)
        channels = filters
    return nn.Sequential(*layers)


def resnet12(channels: int) -> nn.Module:
    layers, leak = [], nn.LeakyReLU(0.1)
    for wide in (64, 160, 320, 640):
        body = [*conv(channels, wide), leak, *conv(wide, wide), leak, *conv(wide, wide)]
        shortcut = nn.Sequential(*conv(channels, wide, 1))
        layers += [Residual(nn.Sequential(*body), shortcut), leak, nn.MaxPool2d(2)]
        channels = wide
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


def network(name: str, channels: int, size: int, rounds_up: bool) -> nn.Module:
    six = [(32, 3, 2), (64, 3, 2), (64, 3, 1), (128, 3, 2), (128, 3, 1), (256, 3, 2)]
    eight = [*six, (256, 3, 1), (640, 1, 1)]
    return {
        "conv4": lambda: conv4(channels, rounds_up),
        "conv6": lambda: strided(channels, six),
        "conv8": lambda: nn.Sequential(strided(channels, eight), nn.AdaptiveAvgPool2d(1)),
        "resnet10": lambda: timm.create_model("resnet18", layers=(1, 1, 1, 1), num_classes=0),
        "resnet12": lambda: resnet12(channels),
        "resnet18": lambda: timm.create_model("resnet18", num_classes=0),
        "dinov2_small": lambda: timm.create_model("vit_small_patch14_dinov2", img_size=size),
    }[name]()
