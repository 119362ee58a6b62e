"""A model that calls each frame by its colour, and videos for it to scan."""

import colorsys
from contextlib import chdir

import numpy as np
import pandas as pd
from click.testing import CliRunner

from rankshift.cli.main import main
from rankshift.training.checkpoints.checkpoint import Architecture, Card, write_checkpoint
from rankshift.training.images.preprocessing import Preprocessing
from support.videos import LOSSLESS, write_video

CLASSES = ("Normal", "ulcer", "blood")
NETWORK = """
from torch import nn

def build(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, classes))
"""


def colours(count):
    return np.array([colorsys.hsv_to_rgb(n / count, 0.8, 0.8) for n in range(count)])


def write_colour_model(folder, classes=CLASSES, sharpness=10, **card):
    """Its logits fall with the squared distance from each class's colour."""
    centres = colours(len(classes)).astype(np.float32)
    weights = {"2.weight": 2 * sharpness * centres, "2.bias": -sharpness * (centres**2).sum(1)}
    card = Card(
        classes=classes,
        network=Architecture(backbone="mine.py:build", sources={"mine.py": NETWORK}),
        preprocessing=Preprocessing(size=16, mean=(0, 0, 0), std=(1, 1, 1)),
        support=None,
        kept_epoch=None,
        **card,
    )
    write_checkpoint(folder / "checkpoint.safetensors", card, weights)
    return folder


def scripted_frames(script, classes=3):
    """A frame per letter: a, b, c, ... show that class, `.` is black, `=` repeats the last."""
    chance, frames = np.random.default_rng(0), []
    for letter in script:
        if letter in ".=":
            frames.append(frames[-1] if letter == "=" else np.full((32, 32, 3), 16, np.uint8))
        else:
            colour = 255 * colours(classes)[ord(letter) - ord("a")]
            frames.append((colour + chance.integers(-30, 30, (32, 32, 3))).astype(np.uint8))
    return frames


def write_scripted(path, script, classes=3, **keywords):
    return write_video(path, scripted_frames(script, classes), **LOSSLESS | keywords)


def command(folder, *words, status=0):
    """What `rankshift` prints."""
    with chdir(folder):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def scan(folder, *words, out="out", model="final", status=0):
    return command(folder, "scan", model, *words, "--trust-code", "--out", out, status=status)


def table(folder, name, out="out"):
    return pd.read_csv(folder / out / f"{name}.csv")


def rows(folder, name, columns, out="out"):
    return list(table(folder, name, out)[columns.split()].itertuples(index=False, name=None))
