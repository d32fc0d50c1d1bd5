"""EasyFSL's methods, and plain PyTorch for those that it lacks."""

import torch
from easyfsl.methods import (
    FewShotClassifier,
    MatchingNetworks,
    PrototypicalNetworks,
    RelationNetworks,
)
from torch import nn
from torch.func import functional_call


class Solved(FewShotClassifier):
    """Regression, nulling and R2D2, each with one linear solve. Classes come in order."""

    def __init__(self, name: str, backbone: nn.Module, ways: int, dim: int) -> None:
        super().__init__(backbone)
        self.name, self.ways = name, ways
        self.references = nn.Parameter(torch.randn(ways, dim) / dim**0.5)

    def process_support_set(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        self.examples, self.labels = self.backbone(images), labels

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        def fit(rows: torch.Tensor, ridge: float) -> torch.Tensor:
            return torch.linalg.solve(rows @ rows.mT + ridge * torch.eye(rows.shape[-2]), rows)

        query, classes = self.backbone(images), self.examples.unflatten(0, (self.ways, -1))
        if self.name == "regression":
            return -(query - query @ classes.mT @ fit(classes, 1e-3)).square().sum(-1).T
        if self.name == "nulling":
            errors = self.ways * self.references - self.references.sum(0) - classes.mean(1)
            gaps = self.references - query[:, None]
            return -(gaps - gaps @ errors.T @ fit(errors, 1e-6)).square().sum(-1)
        return query @ fit(self.examples, 50).T @ nn.functional.one_hot(self.labels).float()


class Maml(FewShotClassifier):
    def process_support_set(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        weights = dict(self.backbone.named_parameters())
        for _ in range(5):
            loss = nn.functional.cross_entropy(
                functional_call(self.backbone, weights, images), labels
            )
            slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
            weights = {k: w - 0.01 * g for (k, w), g in zip(weights.items(), slopes, strict=True)}
        self.adapted = weights

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return functional_call(self.backbone, self.adapted, images)


def method(name: str, maps: nn.Module, example: torch.Tensor, ways: int) -> FewShotClassifier:
    shape, flat = maps(example).shape[1:], nn.Sequential(maps, nn.Flatten())
    flat.register_forward_hook(lambda _, __, output: output.float())  # cdist lacks bfloat16.
    if name == "prototype":
        return PrototypicalNetworks(flat)
    if name == "matching":
        return MatchingNetworks(flat, feature_dimension=shape.numel())
    if name == "relation":
        return RelationNetworks(maps, feature_dimension=shape[0])
    if name == "maml":
        return Maml(nn.Sequential(flat, nn.Linear(shape.numel(), ways)))
    return Solved(name, flat, ways, shape.numel())
