"""Prints the seconds of an EasyFSL training step, as its tutorial writes it, with Conv-4.

The episodes are ready tensors, so loading, augmentation and validation cost the peer nothing.
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
from easyfsl.methods import PrototypicalNetworks
from torch import nn

path, shots, pooling, tuned = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4] == "True"
episodes = torch.from_numpy(np.load(path)) / 255  # [episodes, ways, images, size, size, channels]
layout = torch.channels_last if tuned else torch.contiguous_format

layers: list[nn.Module] = []
for channels in (episodes.shape[-1], 64, 64, 64):
    layers += [nn.Conv2d(channels, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()]
    layers.append(nn.MaxPool2d(2, ceil_mode=pooling == "up"))
backbone = nn.Sequential(*layers, nn.Flatten()).to(memory_format=layout)
backbone.register_forward_hook(lambda _, __, output: output.float())  # cdist lacks bfloat16.
model = PrototypicalNetworks(backbone).train()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)


def batch(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.arange(len(images)).repeat_interleave(images.shape[1])
    return images.flatten(0, 1).permute(0, 3, 1, 2).clone(memory_format=layout), labels


seconds = []
for episode in episodes:
    (support, support_labels), (query, labels) = (
        batch(episode[:, :shots]),
        batch(episode[:, shots:]),
    )
    start = time.perf_counter()
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=tuned):
        model.process_support_set(support, support_labels)
        loss = nn.functional.cross_entropy(model(query), labels)
    loss.backward()
    optimizer.step()
    loss.item()
    seconds.append(time.perf_counter() - start)
print(json.dumps(statistics.median(seconds[2:])))
