"""Event scores with intervals for Galar's 80 videos and five made-up models, beside reading them.

python benchmarks/events.py [--turns 3]
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from populations import reference_data

import rankshift
from rankshift.readers.tables import read_table

MODELS = 5


def made_up(videos: list[dict[str, Any]], seed: int) -> dict[str, Any]:
    """The truth's segments, of which some lose a label and some gain one."""
    generator, wrong = np.random.default_rng(seed), 0.05 * (seed + 1)
    labels = sorted({name for v in videos for event in v["events"] for name in event["label"]})

    def called(event: dict[str, Any]) -> dict[str, Any]:
        names = {name for name in event["label"] if generator.random() > wrong}
        added = {str(generator.choice(labels))} if generator.random() < wrong else set()
        return event | {"label": sorted(names | added)}

    return {"videos": [video | {"events": list(map(called, video["events"]))} for video in videos]}


def write_models(truth: Path, folder: Path) -> list[Path]:
    videos = json.loads(truth.read_text())["videos"]
    files = [folder / f"model-{seed}.json" for seed in range(MODELS)]
    for seed, file in enumerate(files):
        file.write_text(json.dumps(made_up(videos, seed), indent=2))
    return files


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    turns, truth = parser.parse_args().turns, reference_data() / "galar-events" / "events.json"
    with tempfile.TemporaryDirectory() as scratch:
        files, compare = [truth, *write_models(truth, Path(scratch))], rankshift.compare
        work = {
            "json.loads": lambda: [json.loads(file.read_bytes()) for file in files],
            "read_table": lambda: list(map(read_table, files)),
            "compare": lambda: compare({"galar": (truth, scratch)}, frame_column="frame"),
        }
        times = [{name: seconds(one) for name, one in work.items()} for _ in range(turns)]
    medians = {name: statistics.median(turn[name] for turn in times) for name in work}
    print("Processor time:", ", ".join(f"{name} {value:.2f} s" for name, value in medians.items()))
    for name in ("json.loads", "read_table"):
        print(f"compare, which reads them too, / {name}: {medians['compare'] / medians[name]:.1f}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
