"""The loop that one would write with PyTorch and timm alone, to measure ours against."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Frames(Dataset):
    def __init__(
        self, paths: Sequence[Path], labels: Sequence[int], size: int, augmented: bool = False
    ) -> None:
        self.paths, self.labels = paths, labels
        augmentation = [
            transforms.RandomApply([transforms.ColorJitter(0.2, 0.2, 0.2, 0.05)]),
            transforms.RandomHorizontalFlip(),
            transforms.RandomVerticalFlip(),
            transforms.RandomApply(
                [transforms.RandomRotation(15, transforms.InterpolationMode.BILINEAR)]
            ),
        ]
        self.transform = transforms.Compose(
            [
                transforms.Resize((size, size), transforms.InterpolationMode.LANCZOS),
                *(augmentation if augmented else []),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with Image.open(self.paths[index]) as image:
            return self.transform(image.convert("RGB")), self.labels[index]


def loader(frames: Frames, batch_size: int, workers: int = 0, shuffle: bool = True) -> DataLoader:
    return DataLoader(
        frames,
        batch_size,
        shuffle,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=torch.cuda.is_available(),
    )


def run_epoch(
    network: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    data: DataLoader,
    precision: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> None:
    device = next(network.parameters()).device
    for images, labels in data:
        optimizer.zero_grad()
        images, labels = (
            part.to(device, non_blocking=data.pin_memory) for part in (images, labels)
        )
        with precision():
            loss = torch.nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimizer.step()
    loss.item()  # waits for the device


@torch.no_grad()
def probabilities(network: torch.nn.Module, data: DataLoader) -> torch.Tensor:
    device = next(network.eval().parameters()).device
    return torch.cat([network(images.to(device)).cpu() for images, _ in data]).double().softmax(1)
