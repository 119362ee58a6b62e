"""Galar (Le Floch et al.): a subset of its frames, chosen from the labels alone.

Each has one finding, as in the published protocol, unless the dataset has `findings`.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.datasets.adapters.contents import one_of_identical
from rankshift.datasets.adapters.galar_findings import choose_frames
from rankshift.datasets.adapters.galar_frames import (
    NEAR_NAMES,
    dropped_in_turn,
    frame_numbers,
    random_keys,
)
from rankshift.datasets.adapters.listing import Listing, Request
from rankshift.datasets.dropped import Dropped, Step
from rankshift.errors import Faults, InputError
from rankshift.files import content_hash, read_json, write_json
from rankshift.progress import progress
from rankshift.readers.hashes import hash_files
from rankshift.readers.images import walk
from rankshift.readers.tables import Table, read_table

VIDEOS = range(1, 81)
DEFAULT_CAP = 500
RULE_VERSION = 1  # Raise it when the same labels would give another subset.
FINDINGS = {
    "Angioectasia": ("angiectasia",),
    "Bleeding": ("active bleeding", "blood"),
    "Erosion": ("erosion",),
    "Erythema": ("erythema",),
    "Foreign Body": ("foreign body",),
    "Lymphangiectasia": ("lymphangioectasis",),
    "Ulcer": ("ulcer",),
}
OTHER_ABNORMALITIES = ("polyp", "IBD", "esophagitis", "varices", "hematin", "celiac", "cancer")
SECTIONS = ("stomach", "small intestine", "colon")
CLASSES = (*FINDINGS, "Normal")
# What becomes of a frame: an index into CLASSES, or one of these.
SEVERAL, ABNORMAL, ELSEWHERE, CONTRADICTED = -1, -2, -3, -4
DROPPED = {
    SEVERAL: "with several shared-8 findings",
    ABNORMAL: "with no shared-8 finding but another abnormality",
    ELSEWHERE: "with no finding outside the stomach, small intestine and colon",
    CONTRADICTED: "whose repeated rows disagree",
}
STEPS = {
    CONTRADICTED: Step.CONTRADICTED,
    SEVERAL: Step.SEVERAL_FINDINGS,
    ABNORMAL: Step.OTHER_FINDING,
    ELSEWHERE: Step.OTHER_SECTION,
}
SUBSET_FORMAT = 2
VIDEO_FOLDER = re.compile(r"[0-9]{1,3}")
LABEL_FILE = re.compile(r"([0-9]{1,3})\.csv", re.IGNORECASE)
FRAME_SUFFIXES = (".PNG", ".png", ".jpg", ".JPG")


def read(request: Request) -> Listing:
    label_files, folders = _find_files(request.path)
    if request.root != request.path:
        folders = _find_files(request.root)[1]
    if not label_files:
        raise InputError(
            f"{request.path} has no label files such as Labels/1.csv at any depth\n"
            "  `rankshift data get galar` explains what to fetch."
        )
    files = {video: one_of_identical(copies) for video, copies in sorted(label_files.items())}
    subset = _cached_subset(files, request)
    rows = []
    for video, number, *classes in subset["frames"]:
        path = _locate(request.root, folders.get(video, []), video, number)
        label = CLASSES[classes[0]] if classes else ""
        rows.append((f"{video}/frame_{number:06d}.PNG", path, label, str(video)))
    frame = pd.DataFrame(rows, columns=["item", "path", "label", "group"])
    marks = pd.DataFrame(subset["marks"]) if "marks" in subset else None
    dropped = [Dropped(*entry) for entry in subset["dropped"]]
    return Listing(frame, folds={}, warnings=subset["warnings"], marks=marks, dropped=dropped)


def absent_videos(folder: Path) -> list[int]:
    return sorted(set(VIDEOS) - _find_files(folder)[0].keys())


def _find_files(top: Path) -> tuple[dict[int, list[Path]], dict[int, list[str]]]:
    """Label files and frame folders by video. A frame folder is never listed."""
    labels: dict[int, list[Path]] = {}
    frames: dict[int, list[str]] = {}
    for parent, folders, files in walk(top):
        for name in files:
            if match := LABEL_FILE.fullmatch(name):
                labels.setdefault(int(match[1]), []).append(Path(parent, name))
        for name in list(filter(VIDEO_FOLDER.fullmatch, folders)):
            frames.setdefault(int(name), []).append(Path(parent, name).relative_to(top).as_posix())
            folders.remove(name)
    return labels, frames


def _locate(root: Path, folders: list[str], video: int, frame: int) -> str:
    folders = folders or [str(video)]
    paths = [f"{f}/frame_{frame:06d}{suffix}" for suffix in FRAME_SUFFIXES for f in folders]
    return next((path for path in paths if os.path.lexists(root / path)), paths[0])


def _cached_subset(files: Mapping[int, Path], request: Request) -> dict[str, Any]:
    dataset = request.dataset
    cap, seed = dataset.cap or DEFAULT_CAP, dataset.seed

    def choose() -> dict[str, Any]:
        if dataset.findings:
            return choose_frames(files, dataset, cap)
        return _choose_subset(files, cap, seed)

    if request.cache is None:
        return choose()
    hashes = hash_files(list(files.values()), request.cache)
    marks = [dataset.findings, dataset.blank, dataset.uncertain, dataset.missing]
    inputs = [RULE_VERSION, SUBSET_FORMAT, cap, seed, list(files), hashes]
    key = content_hash([*inputs, *marks] if dataset.findings else inputs)
    stored = request.cache / f"galar-{key[:32]}.json"
    with suppress(OSError, ValueError):
        return read_json(stored)
    subset = choose()
    with suppress(OSError):
        write_json(stored, subset)
    return subset


def _choose_subset(files: Mapping[int, Path], cap: int, seed: int) -> dict[str, Any]:
    """Holds one video's labels at a time, and the `cap` frames per class with the lowest keys."""
    kept = pd.DataFrame()
    counts: Counter[int] = Counter()
    warnings: list[str] = []
    faults = Faults()
    repeats, sizes = 0, {}
    with progress("reading Galar's labels", len(files)) as advance:
        for video, path in files.items():
            with faults.collect():
                table = read_table(path)
                # By name alone, so that the stored subset holds no absolute path.
                warnings += [text.replace(str(path), path.name) for text in table.warnings]
                frames = _classify(table)
                repeats += len(table) - len(frames)
                counts.update(frames["label"].value_counts().to_dict())
                sizes[video] = [len(frames), *((frames["label"] == rule).sum() for rule in STEPS)]
                frames = frames[frames["label"] >= 0].assign(video=video)
                frames["key"] = random_keys(seed, video, frames["frame"].to_numpy())
                kept = pd.concat([kept, frames]) if len(kept) else frames
                kept = kept.sort_values("key").groupby("label").head(cap)
            advance(1)
    faults.raise_any()
    total = sum(counts.values())
    dropped = [
        f"{counts[rule]:,} {reason}"
        for rule, reason in DROPPED.items()
        if counts[rule] or rule != CONTRADICTED
    ]
    capped = total - len(kept) - sum(counts[rule] for rule in DROPPED)
    warnings.append(
        f"kept {len(kept):,} of {total:,} frames in {len(files)} videos. Dropped: "
        f"{'; '.join(dropped)}; {capped:,} over the cap of {cap:,} a class"
    )
    if repeats:
        warnings.append(f"{repeats:,} row(s) repeat a frame number, which counts once")
    return {
        "frames": kept[["video", "frame", "label"]].to_numpy().tolist(),
        "warnings": warnings,
        "dropped": dropped_in_turn(sizes, list(STEPS.values()), kept["video"].tolist(), cap),
    }


def _classify(table: Table) -> pd.DataFrame:
    """Each frame's number, and its class or the rule that drops it."""
    needed = ["frame", *SECTIONS, *OTHER_ABNORMALITIES]
    needed += [name for names in FINDINGS.values() for name in names]
    columns = {name: table.find(name, *NEAR_NAMES.get(name, ())) or "" for name in needed}
    if missing := [f"'{name}'" for name in needed if not columns[name]]:
        raise InputError(
            f"{table.path} has no column {', '.join(missing)}\n"
            "  Use Galar's label files as they were published."
        )

    def any_of(names: tuple[str, ...]) -> NDArray[np.bool_]:
        return np.asarray(table.flags([columns[name] for name in names]).any(axis=1))

    findings = np.stack([any_of(names) for names in FINDINGS.values()], axis=1)
    count = findings.sum(axis=1)
    label = np.select(
        [count > 1, count == 1, any_of(OTHER_ABNORMALITIES), ~any_of(SECTIONS)],
        [SEVERAL, findings.argmax(axis=1), ABNORMAL, ELSEWHERE],
        CLASSES.index("Normal"),
    )
    frames = pd.DataFrame({"frame": frame_numbers(table), "label": label})
    if not frames["frame"].is_unique:
        frames = frames.drop_duplicates()
        frames.loc[frames["frame"].duplicated(keep=False), "label"] = CONTRADICTED
        frames = frames.drop_duplicates()
    return frames
