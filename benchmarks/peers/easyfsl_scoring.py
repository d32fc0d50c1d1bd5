"""Prints the seconds an episode of EasyFSL's own way to score embeddings, with prototypes.

easyfsl_scoring.py TABLE.npy WAYS SHOTS QUERIES      # the table is [classes, images, dim]
"""

import json
import sys
import time

import numpy as np
import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate
from torch.utils.data import DataLoader, Sampler

EPISODES = 1000
Sampler.__init__ = lambda self, data_source: None  # EasyFSL passes what PyTorch has since dropped.

table = torch.from_numpy(np.load(sys.argv[1]))
dataset = FeaturesDataset.from_dict({str(k): rows for k, rows in enumerate(table)})
sampler = TaskSampler(dataset, *map(int, sys.argv[2:]), EPISODES)
loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
start = time.perf_counter()
evaluate(PrototypicalNetworks(), loader, device="cpu", use_tqdm=False)
print(json.dumps((time.perf_counter() - start) / EPISODES))
