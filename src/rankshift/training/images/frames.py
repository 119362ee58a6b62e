"""From image files to a network's input. Each file is decoded and resized once per size."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rankshift.errors import InputError
from rankshift.readers.array_cache import ArrayCache, CachedArrays, cache_folder
from rankshift.readers.frames import FrameStream, reading_order
from rankshift.readers.images import ImageSource
from rankshift.training.fit.job import Media
from rankshift.training.fit.resume import checked_file_hash
from rankshift.training.images.decoding import Pixels, read_frame
from rankshift.training.images.preprocessing import Preprocessing, Resizing
from rankshift.training.runtime.devices import Device
from rankshift.training.runtime.transfers import to_device

T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Iterable[T], ahead: int = 16) -> Iterator[R]:
    """In order, with at most `ahead` results waiting per thread. Decoders release the GIL."""
    threads, items = torch.get_num_threads(), iter(items)
    with ThreadPoolExecutor(threads) as pool:
        while started := [pool.submit(work, item) for item in islice(items, ahead * threads)]:
            yield from (task.result() for task in started)


def read_ahead(work: Callable[[T], R], stream: Iterable[T], ahead: int) -> Generator[R, None, None]:
    """As `in_threads`, for items that take time to come, such as a video's frames. One thread
    draws them, and others work on them, while the caller uses the earlier results."""
    items, waiting = iter(stream), deque[Future[Future[R] | None]]()

    def draw() -> Future[R] | None:
        return next((workers.submit(work, item) for item in items), None)

    with ThreadPoolExecutor(torch.get_num_threads()) as workers, ThreadPoolExecutor(1) as drawer:
        waiting.extend(drawer.submit(draw) for _ in range(ahead))
        while result := waiting.popleft().result():
            waiting.append(drawer.submit(draw))
            yield result.result()


def frame_reader(
    sources: Sequence[ImageSource], resizing: Resizing
) -> Callable[[Iterable[int]], Iterator[Pixels]]:
    """A function that resizes the sources at some indices. It goes on in a file of several frames
    where its last call stopped."""
    stream = FrameStream(sources)
    return lambda indices: in_threads(
        lambda source: read_frame(source, resizing), (stream.opened(sources[n]) for n in indices)
    )


def load_decoded(
    store: ArrayCache,
    media: Media,
    decode: Callable[[Any], R],
    title: str,
    convert: Callable[[Iterator[R]], Iterable[NDArray[Any]]],
    ahead: int = 16,
    decoded: ArrayCache | None = None,
) -> CachedArrays:
    """The array of each item. One that `store` lacks is decoded, in threads, and converted.

    `decode` is given a file's path, or the image of a frame. Each video is read once, in order.
    `decoded` is a cache of what `decode` gives, which is read instead if it has all that is needed.
    """
    paths = dict(zip(media.hashes, media.paths, strict=True))
    stream = FrameStream(media.paths)

    def verify_and_decode(item: tuple[str, ImageSource]) -> R:
        # Otherwise one file's content would be cached under another's hash, for good.
        if checked_file_hash(path := paths[item[0]]) != item[0]:
            raise InputError(f"{path} has changed since it was listed\n  Run the study again.")
        return decode(item[1])

    def compute(hashes: list[str]) -> Iterable[NDArray[Any]]:
        if decoded and len(ready := decoded.stored(hashes)) == len(hashes):
            return convert(cast(R, ready.take([index])[0]) for index in range(len(ready)))
        opened = ((key, stream.opened(paths[key])) for key in hashes)
        return convert(in_threads(verify_and_decode, opened, ahead))

    return store.load(media.hashes, compute, title, lambda key: reading_order(paths[key]))


def cached_frames(media: Media, resizing: Resizing, cache: Path) -> CachedArrays:
    """The resized frame of each item, as uint8 of shape (size, size, 3)."""
    store, title = frame_cache(resizing, cache), f"resizing to {resizing.size} px"
    return load_decoded(store, media, lambda source: read_frame(source, resizing), title, iter)


def frame_cache(resizing: Resizing, cache: Path) -> ArrayCache:
    shape = (resizing.size, resizing.size, 3)
    return ArrayCache(cache_folder(cache, "frames", resizing.cache_name), shape, np.uint8)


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
    by_channel = to_device(moments, images.device.type).view(2, 3, 1, 1)
    # Laid out as an image is: over three adjacent channels, a CPU can't use its vector units.
    mean, std = (torch.empty_like(images[0], dtype=m.dtype).copy_(m) for m in by_channel)
    return images.sub_(mean).div_(std)
