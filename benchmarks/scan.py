"""`scan` beside decoding alone and the network alone; its memory; its limits for real frames.

    python benchmarks/scan.py [--only speed|memory|limits] [--backbone NAME] [--frames N] [--long]

The video is H.264, of Kvasir-Capsule's frames. The network has random weights, and a threshold
that flags 2% of the frames. `scan` is timed whole, from loading the model to writing the page.
The network alone gets the same batches, already in memory. On a busy machine set
OMP_NUM_THREADS=1 and read the processor time, which also counts what runs beside the network.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import pandas as pd
import torch
from PIL import Image
from probe import adding_to

from rankshift.analysis.decision_rule import RULE_FILE, DecisionRule, ScoreRule
from rankshift.files import write_json
from rankshift.pipeline.commands.scan.command import scan
from rankshift.pipeline.commands.scan.options import ScanOptions
from rankshift.pipeline.store import CHECKPOINT
from rankshift.readers import sketches
from rankshift.readers.video import VideoFile
from rankshift.training.backbones.building import build_backbone, describe
from rankshift.training.checkpoints.checkpoint import Card, write_checkpoint
from rankshift.training.checkpoints.weights import export_weights
from rankshift.training.fit.job import Backbone
from rankshift.training.images.decoding import resize
from rankshift.training.images.frames import standardize, to_images
from rankshift.training.inference.prediction import Classifier
from rankshift.training.inference.scorers import NetworkScorer
from rankshift.training.runtime.allocator import allow_allocator_tuning, reusing_memory
from rankshift.training.runtime.devices import find_device

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.scanned_videos import write_colour_model

CLASSES = ("Normal", "lesion")
# Linux would count this process's memory as its child's, without a small one in between.
PEAK_OF = """
import os, subprocess, sys
print(os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)[2].ru_maxrss)
"""
REFERENCE = Path(os.environ.get("RANKSHIFT_REFERENCE_DATA", "none"))
CAPSULE, FULL_HD = (336, 336), (1920, 1080)


def numbered(file: Path) -> tuple[str, int]:
    name = re.fullmatch(r"(.*?)([0-9]+)", file.stem)
    return (name[1], int(name[2])) if name else (file.stem, 0)


def real_frames(pattern: str = "kvasir-capsule-sample/*/*/*.jpg") -> list[Path]:
    if not (files := sorted(REFERENCE.glob(pattern), key=numbered)):
        sys.exit("Set RANKSHIFT_REFERENCE_DATA to the folder of real frames.")
    return files


def write_video(path: Path, files: Iterable[Path], size: tuple[int, int]) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast", "crf": "23"})
        stream.width, stream.height = size
        for file in files:
            frame = av.VideoFrame.from_image(Image.open(file).convert("RGB"))
            container.mux(stream.encode(frame.reformat(*size, "yuv420p")))
        container.mux(stream.encode())
    return path


def repeat_video(path: Path, times: int) -> Path:
    """Copies the packets, which costs far less than encoding."""
    longer, length = path.with_stem(f"{path.stem}-{times}"), len(VideoFile(path)) / 25
    with av.open(str(longer), "w") as out:
        for turn in range(times):
            with av.open(str(path)) as source:
                if turn == 0:
                    stream = out.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        shift = round(turn * length / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        out.mux(packet)
    return longer


def write_model(folder: Path, backbone: Backbone) -> Path:
    network, preprocessing = describe(backbone)
    card = Card(
        classes=CLASSES, network=network, support=None, preprocessing=preprocessing, kept_epoch=None
    )
    write_checkpoint(folder / CHECKPOINT, card, export_weights(build_backbone(backbone, 2)))
    return folder


def with_threshold(model: Path, video: Path) -> Path:
    """So that 2% of the video's frames are flagged."""
    every, out = max(len(VideoFile(video)) // 50, 1), model / "sample"
    scan(model, ScanOptions(str(model), (video,), every=every, trust_code=True, out=out))
    threshold = pd.read_csv(out / "frames.csv")["lesion"].quantile(0.98)
    write_json(model / RULE_FILE, DecisionRule(ScoreRule(("lesion",)), threshold, "").to_json())
    return model


def network_alone(model: Path, video: Path, count: int, seconds: np.ndarray) -> None:
    classifier = Classifier.load(model / CHECKPOINT)
    ((_, scorer),), size = classifier.members, classifier.batch_size
    assert isinstance(scorer, NetworkScorer)
    how = scorer.card.preprocessing
    pixels = np.stack([resize(VideoFile(video).image(0), how.resizing)] * size)
    device = find_device(channels_last=scorer.card.network.takes_channels_last)
    images = standardize(to_images(pixels, device), how)
    with torch.no_grad(), reusing_memory():
        scorer.network(images)
        with adding_to(seconds):
            for _ in range(count // size):
                scorer.network(images).cpu()


def speed(folder: Path, backbone: Backbone, size: tuple[int, int], count: int) -> None:
    count -= count % 64
    video = write_video(folder / "exam.mp4", islice(cycle(real_frames()), count), size)
    model = with_threshold(write_model(folder / "model", backbone), video)
    decoding, network, whole = np.zeros((3, 2))
    with adding_to(decoding), av.open(str(video)) as container:
        converter = av.video.reformatter.VideoReformatter()
        for frame in container.decode(video=0):
            converter.reformat(frame, format="rgb24").to_ndarray()
    network_alone(model, video, count // 2, network)
    with adding_to(whole):
        tables = scan(folder, ScanOptions(str(model), (video,), out=folder / "out")).tables
    network_alone(model, video, count // 2, network)
    print(
        f"{backbone.name}, {find_device().kind}, {torch.get_num_threads()} threads; {count:,} "
        f"frames of {size[0]} × {size[1]}, {tables.videos['examined'].sum():,} examined, "
        f"{len(tables.events)} events"
    )
    for clock, index in (("wall", 0), ("processor", 1)):
        rates = [count / seconds[index] for seconds in (decoding, network, whole)]
        print(
            f"  frames a second of {clock} time: decoding {rates[0]:,.0f}, network "
            f"{rates[1]:,.1f}, scan {rates[2]:,.1f}, which is "
            f"{rates[2] / min(rates[:2]):.0%} (target: 85%)"
        )


def memory(folder: Path, times: int) -> None:
    """Of the whole command, with a network of one layer, so that the video's share would show."""
    short = write_video(folder / "short.mp4", real_frames()[:2000], (112, 112))
    model = with_threshold(write_colour_model(folder / "model", CLASSES), short)
    peaks = []
    for video in (short, repeat_video(short, times)):
        words = [
            "-m",
            "rankshift",
            "scan",
            model,
            video,
            "--trust-code",
            "--out",
            folder / video.stem,
        ]
        command = [sys.executable, "-c", PEAK_OF, sys.executable, *map(str, words)]
        peaks.append(int(subprocess.check_output(command, stderr=subprocess.DEVNULL)) / 1024)
        events = len(pd.read_csv(folder / video.stem / "events.csv"))
        print(f"{len(VideoFile(video)):,} frames, {events:,} events: {peaks[-1]:,.0f} MB at most")
    print(f"  {times} times the frames take {peaks[1] / peaks[0]:.2f} times the memory")


def limits(folder: Path) -> None:
    """How near real frames come to being black or frozen, and compressed freezes to not being."""

    kvasir = real_frames()
    for name, files in {"Kvasir": kvasir, "SEE-AI": real_frames("cv2024*/*/*/SEE-AI/*")}.items():
        by_number = {numbered(f): sketches.sketch(Image.open(f).convert("RGB")) for f in files}
        darkest = min(map(sketches.brightness, by_number.values()))
        changes = [
            sketches.change(cells, by_number[video, number + 1])
            for (video, number), cells in by_number.items()
            if (video, number + 1) in by_number
        ]
        print(
            f"{name}: the darkest of {len(files):,} frames has {darkest} "
            f"(black: {sketches.BLACK}); "
            f"the stillest of {len(changes):,} pairs changes by {min(changes)} "
            f"(the same: {sketches.SAME})"
        )
    held = kvasir[::200]
    freezes = write_video(folder / "held.mp4", (f for f in held for _ in range(50)), CAPSULE)
    model = write_colour_model(folder / "model", CLASSES)
    options = ScanOptions(str(model), (freezes,), trust_code=True, out=folder / "out")
    frozen = scan(folder, options).tables.videos["frozen"].sum()
    print(
        f"{len(held)} freezes of 2 s in H.264: {frozen:,} of {49 * len(held):,} repeats are found"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory", "limits"])
    parser.add_argument("--backbone", default="resnet18")
    parser.add_argument("--frames", type=int, default=640)
    parser.add_argument("--long", action="store_true", help="also a video in full HD")
    arguments = parser.parse_args()
    allow_allocator_tuning()
    backbone = Backbone(arguments.backbone, pretrained=False, size=224)
    parts: dict[str, list[tuple]] = {
        "speed": [(speed, backbone, CAPSULE, arguments.frames)],
        "memory": [(memory, 25)],
        "limits": [(limits,)],
    }
    if arguments.long:
        parts["speed"].append((speed, backbone, FULL_HD, arguments.frames // 2))
    for part in [arguments.only] if arguments.only else parts:
        for run, *settings in parts[part]:
            with tempfile.TemporaryDirectory() as folder:
                run(Path(folder), *settings)


if __name__ == "__main__":
    main()
