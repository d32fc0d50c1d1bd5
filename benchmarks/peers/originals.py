"""Prints the PyTorch originals' embeddings of the uint8 images in a .npy file."""

import json
import sys

import numpy as np
import timm
import torch
from transformers import AutoModel

images = torch.from_numpy(np.load(sys.argv[1])) / 255
images = (images - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
images = images.permute(0, 3, 1, 2)
dinov2 = AutoModel.from_pretrained("facebook/dinov2-small").eval()
resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
with torch.inference_mode():
    found = {"dinov2_small": dinov2(images).pooler_output, "resnet18": resnet(images)}
print(json.dumps({name: embeddings.tolist() for name, embeddings in found.items()}))
