"""From image files to a network's input. Each file is decoded and resized once per size."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rankshift import files
from rankshift.errors import InputError
from rankshift.readers.array_cache import ArrayCache, CachedArrays, frames_folder
from rankshift.training.checkpoint import Preprocessing
from rankshift.training.decoding import Pixels, read_frame
from rankshift.training.devices import Device
from rankshift.training.job import Media

T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Sequence[T], ahead: int = 16) -> Iterator[R]:
    """In order, with at most `ahead` results waiting per thread. Decoders release the GIL."""
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), ahead * threads):
            yield from pool.map(work, items[start : start + ahead * threads])


def check_unchanged(path: Path, expected_hash: str) -> None:
    """Otherwise one file's content would be cached under another's hash, for good."""
    try:
        found = files.file_hash(path)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}\n  Restore the file.") from None
    if found != expected_hash:
        raise InputError(f"{path} has changed since it was listed\n  Run the study again.")


def cached_frames(media: Media, size: int, cache: Path) -> CachedArrays:
    paths = dict(zip(media.hashes, media.paths, strict=True))

    def decode(key: str) -> Pixels:
        check_unchanged(paths[key], key)
        return read_frame(paths[key], size)

    store = ArrayCache(frames_folder(cache, size), (size, size, 3), np.uint8)
    return store.rows(media.hashes, lambda keys: in_threads(decode, keys), f"resizing to {size} px")


def measure_preprocessing(frames: CachedArrays, size: int) -> Preprocessing:
    """Each channel's mean and deviation over all pixels, exactly, from histograms."""
    counts = np.zeros((3, 256), np.int64)
    for index in range(len(frames)):
        counts += np.reshape(Image.fromarray(frames.take([index])[0]).histogram(), (3, 256))
    shares, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256) / 255
    mean = (shares * levels).sum(axis=1)
    std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    std = np.maximum(std, 1 / 255)  # a channel may be constant
    return Preprocessing(size=size, mean=tuple(mean.tolist()), std=tuple(std.tolist()))


def to_images(pixels: Pixels, device: Device) -> Tensor:
    """(items, 3, size, size) in 0..1. Bytes travel to the device, and are converted there."""
    images = device.tensor(pixels).permute(0, 3, 1, 2)
    return images.to(torch.float32, memory_format=device.layout).div_(255)


def standardize(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    moments = torch.tensor([preprocessing.mean, preprocessing.std])[:, :, None, None]
    mean, std = moments.to(images.device, non_blocking=True)
    return images.sub_(mean).div_(std)
