"""From image files to a network's input. Each file is decoded and resized once per size."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rankshift.errors import InputError
from rankshift.readers.array_cache import ArrayCache, CachedArrays, cache_folder
from rankshift.training.fit.job import Media
from rankshift.training.fit.resume import checked_file_hash
from rankshift.training.images.decoding import Pixels, read_frame
from rankshift.training.images.preprocessing import Preprocessing, Resizing
from rankshift.training.runtime.devices import Device
from rankshift.training.runtime.transfers import to_device

T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Sequence[T], ahead: int = 16) -> Iterator[R]:
    """In order, with at most `ahead` results waiting per thread. Decoders release the GIL."""
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), ahead * threads):
            yield from pool.map(work, items[start : start + ahead * threads])


def decode_by_hash(
    media: Media, decode: Callable[[Path], R], ahead: int = 16
) -> Callable[[list[str]], Iterator[R]]:
    """A function that decodes the files with the given hashes, in order and in threads."""
    paths = dict(zip(media.hashes, media.paths, strict=True))

    def verify_and_decode(content_hash: str) -> R:
        # Otherwise one file's content would be cached under another's hash, for good.
        if checked_file_hash(path := paths[content_hash]) != content_hash:
            raise InputError(f"{path} has changed since it was listed\n  Run the study again.")
        return decode(path)

    return lambda hashes: in_threads(verify_and_decode, hashes, ahead)


def cached_frames(media: Media, resizing: Resizing, cache: Path) -> CachedArrays:
    """The resized frame of each file, as uint8 of shape (size, size, 3)."""
    size = resizing.size
    decode = decode_by_hash(media, lambda path: read_frame(path, resizing))
    store = ArrayCache(
        cache_folder(cache, "frames", resizing.cache_name), (size, size, 3), np.uint8
    )
    return store.load(media.hashes, decode, f"resizing to {size} px")


def measure_preprocessing(frames: CachedArrays, default: Preprocessing) -> Preprocessing:
    """Each channel's mean and standard deviation over all pixels, exactly, from histograms."""
    counts = np.zeros((3, 256), np.int64)
    for index in range(len(frames)):
        counts += np.reshape(Image.fromarray(frames.take([index])[0]).histogram(), (3, 256))
    frequencies, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256) / 255
    mean = (frequencies * levels).sum(axis=1)
    std = np.sqrt((frequencies * (levels - mean[:, None]) ** 2).sum(axis=1))
    std = np.maximum(std, 1 / 255)  # a channel may be constant
    return default.model_copy(update={"mean": tuple(mean.tolist()), "std": tuple(std.tolist())})


def to_images(pixels: Pixels, device: Device) -> Tensor:
    """(items, 3, size, size) in 0..1. Bytes travel to the device, and are converted there."""
    return as_images(device.tensor(pixels), device)


def as_images(pixels: Tensor, device: Device) -> Tensor:
    """The same for bytes (items, size, size, 3) that are on the device already."""
    return pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=device.layout).div_(255)


def standardize(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    moments = np.array([preprocessing.mean, preprocessing.std], np.float32)
    mean, std = to_device(moments, images.device.type).view(2, 3, 1, 1)
    return images.sub_(mean).div_(std)
