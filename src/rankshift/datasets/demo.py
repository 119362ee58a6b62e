"""Draws the demo's synthetic frames: four sites, with different optics, names and prevalence."""

import argparse
import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from rankshift.files import atomic, atomic_folder

SIZE = 64
Canvas = NDArray[np.float64]
Y, X = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]


@dataclass(frozen=True)
class Site:
    tint: tuple[float, float, float]
    zoom: float
    blur: float
    noise: float
    vignette: float
    # By the site's class name: the shape that is drawn, and how common it is.
    findings: dict[str, tuple[str, float]]
    is_labelled: bool = True


SITES = {
    "site-a": Site(
        (1.0, 1.0, 1.0), 1.0, 0.3, 0.015, 0.3,
        {"normal": ("none", 0.4), "bleeding": ("pool", 0.2), "ulcer": ("crater", 0.2),
         "polyp": ("dome", 0.2)},
    ),
    "site-b": Site(
        (1.03, 1.1, 0.82), 1.25, 0.9, 0.01, 0.5,
        {"healthy": ("none", 0.5), "fresh blood": ("pool", 0.1), "clot": ("clot", 0.08),
         "ulceration": ("crater", 0.12), "polyp": ("dome", 0.2)},
    ),
    "site-c": Site(
        (0.86, 0.92, 1.2), 0.8, 0.0, 0.045, 0.15,
        {"no finding": ("none", 0.25), "blood": ("pool", 0.25), "ulcer": ("crater", 0.25),
         "mass": ("dome", 0.15), "bubbles": ("bubbles", 0.1)},
    ),
    "site-d": Site(
        (0.94, 1.06, 1.1), 1.1, 0.5, 0.03, 0.4,
        {"normal": ("none", 0.55), "bleeding": ("pool", 0.15), "ulcer": ("crater", 0.15),
         "polyp": ("dome", 0.15)},
        is_labelled=False,
    ),
}  # fmt: skip


def draw_demo(folder: Path, patients: int = 30, frames: int = 32) -> None:
    """Writes `<site>/labels.csv` and the frames that it lists: `frames` for each patient.

    The site without labels gets `frames.csv` in its place.
    """
    for name, site in SITES.items():
        with atomic_folder(folder / name) as partial:
            (partial / "frames").mkdir()
            rows = [("file", "finding", "patient", "age")]
            for row, image in _draw_site(name, patients, frames):
                image.save(partial / row[0])
                rows.append(row)
            file, columns = ("labels", (0, 1, 2, 3)) if site.is_labelled else ("frames", (0, 2, 3))
            _write_rows(partial / f"{file}.csv", [[row[c] for c in columns] for row in rows])


def answer_form(form: Path, out: Path, patients: int = 30, frames: int = 32) -> None:
    """Stands in for a clinician at site-d: writes what was drawn in each frame of the `form`."""
    drawn = {row[0]: row[1] for row, _ in _draw_site("site-d", patients, frames)}
    with form.open(newline="", encoding="utf-8-sig") as stream:
        items = [row["item"] for row in csv.DictReader(stream)]
    _write_rows(out, [["item", "label"], *([item, drawn[item]] for item in items)])


def _write_rows(path: Path, rows: list[list[str]]) -> None:
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, lineterminator="\n").writerows(rows)


def _draw_site(
    name: str, patients: int, frames: int
) -> Iterator[tuple[tuple[str, str, str, str], Image.Image]]:
    """Each frame, with its file, finding, patient and age."""
    site, prefix, rng = SITES[name], name[-1], np.random.default_rng(list(SITES).index(name))
    names = list(site.findings)
    prevalence = np.array([share for _, share in site.findings.values()])
    for patient in range(1, patients + 1):
        # A patient's frames share their tissue, the look of their lesions, and their case mix.
        tissue = np.array([0.78, 0.47, 0.38]) + rng.normal(0, 0.035, 3)
        folds = rng.normal(0, 4.5, (4, 2))
        extent, contrast = rng.uniform(0.17, 0.32), rng.uniform(0.4, 0.95)
        mix = rng.dirichlet(12 * prevalence)
        age = "under 60" if rng.random() < 0.5 else "60 and over"
        for frame in range(frames):
            finding = names[rng.choice(len(names), p=mix)]
            waves = [np.sin((u * X + v * Y) / site.zoom + rng.uniform(0, 6)) for u, v in folds]
            canvas = tissue * (1 + 0.045 * np.sum(waves, axis=0))[..., None]
            canvas = _lesion(canvas, site.findings[finding][0], extent * site.zoom, contrast, rng)
            file = f"frames/{prefix}{patient:02d}_{frame:03d}.png"
            yield (file, finding, f"{prefix}{patient:02d}", age), _through_optics(canvas, site, rng)


def _lesion(
    canvas: Canvas, shape: str, radius: float, contrast: float, rng: np.random.Generator
) -> Canvas:
    def paint(mask: Canvas, colour: tuple[float, float, float]) -> Canvas:
        return canvas + contrast * mask[..., None] * (np.array(colour) - canvas)

    x, y = rng.uniform(-0.45, 0.45, 2)
    distance = np.hypot(X - x, (Y - y) * rng.uniform(0.75, 1.3)) / radius
    inside = 1 / (1 + distance**6)
    rim = np.exp(-(((distance - 1.1) / 0.25) ** 2))
    if shape in ("pool", "clot"):
        canvas = paint(inside, (0.62, 0.08, 0.08) if shape == "pool" else (0.36, 0.05, 0.07))
    elif shape == "crater":
        canvas = paint(rim, (0.72, 0.22, 0.2))
        canvas = paint(inside, (0.92, 0.86, 0.68))
    elif shape == "dome":
        canvas = paint(rim * (0.6 + 0.4 * np.tanh((Y - y) / radius)), (0.3, 0.15, 0.12))
        canvas = paint(np.exp(-2 * distance**2), (0.98, 0.7, 0.62))
    elif shape == "bubbles":
        for x, y in rng.uniform(-0.6, 0.6, (6, 2)):
            canvas = paint(np.exp(-(((np.hypot(X - x, Y - y) - 0.14) / 0.04) ** 2)), (1, 1, 0.9))
    return canvas


def _through_optics(canvas: Canvas, site: Site, rng: np.random.Generator) -> Image.Image:
    reach = X**2 + Y**2
    light = rng.uniform(0.85, 1.1) * (1 - site.vignette * reach) * (reach < 1.3)
    canvas = canvas * site.tint * light[..., None] + rng.normal(0, site.noise, canvas.shape)
    image = Image.fromarray((canvas.clip(0, 1) * 255).round().astype(np.uint8))
    return image.filter(ImageFilter.GaussianBlur(site.blur))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for the frames, or the file of answers")
    parser.add_argument("--answer", type=Path, metavar="FORM", help="answer site-d's to_label.csv")
    arguments = parser.parse_args()
    if arguments.answer is None:
        draw_demo(arguments.out)
    elif arguments.answer.is_file():
        answer_form(arguments.answer, arguments.out)
    else:
        parser.error(f"{arguments.answer} does not exist. Run the study first: rankshift run")
