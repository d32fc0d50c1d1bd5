"""Prints the seconds of a training step, as EasyFSL's tutorial writes it.

easyfsl_training.py EPISODES.npy SHOTS POOLING TUNING [HEAD BACKBONE]

TUNING is `shipped`, or the precision to use with channels-last: `float32` or `bfloat16`.
The episodes are ready tensors, so loading, augmentation and validation cost the peer nothing.
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
from methods import method
from networks import network

path, shots, pooling, tuning = sys.argv[1], int(sys.argv[2]), *sys.argv[3:5]
head, backbone = sys.argv[5:] or ("prototype", "conv4")
episodes = torch.from_numpy(np.load(path)) / 255  # [episodes, ways, images, size, size, channels]
layout = torch.contiguous_format if tuning == "shipped" else torch.channels_last


def batch(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.arange(len(images)).repeat_interleave(images.shape[1])
    return images.flatten(0, 1).permute(0, 3, 1, 2).clone(memory_format=layout), labels


maps = network(backbone, episodes.shape[-1], episodes.shape[-2], pooling == "up")
model = method(head, maps, batch(episodes[0, :2, :1])[0], episodes.shape[1])
model = model.to(memory_format=layout).train()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)

seconds = []
for episode in episodes:
    support, (query, labels) = batch(episode[:, :shots]), batch(episode[:, shots:])
    start = time.perf_counter()
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=tuning == "bfloat16"):
        model.process_support_set(*support)
        loss = torch.nn.functional.cross_entropy(model(query), labels)
    loss.backward()
    optimizer.step()
    loss.item()
    seconds.append(time.perf_counter() - start)
    if len(seconds) > 2 and sum(seconds) > 15:
        break
print(json.dumps(statistics.median(seconds[1:])))
