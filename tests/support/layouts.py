"""Small datasets of drawn images, laid out as the public ones are.

Each function fills `folder` and returns it. A class shows in an image's colour, so that a small
model can learn it.
"""

import colorsys
import csv
import itertools
import uuid

import av
import numpy as np
import openpyxl
import pandas as pd
from PIL import Image

GALAR_COLUMNS = [
    *("index", "z-line", "pylorus", "ampulla of vater", "ileocecal valve", "section", "mouth"),
    *("esophagus", "stomach", "small intestine", "colon", "ulcer", "polyp", "active bleeding"),
    *("blood", "erythema", "erosion", "angiectasia", "IBD", "foreign body", "esophagitis"),
    *("varices", "hematin", "celiac", "cancer", "lymphangioectasis", "frame"),
]
GALAR_VIEW_COLUMNS = ["bubbles", "dirt", "no view", "reduced view", "good view"]
GALAR_FLAGS = {
    "Angioectasia": ["angiectasia"],
    "Bleeding": ["blood"],
    "Erosion": ["erosion"],
    "Erythema": ["erythema"],
    "Foreign Body": ["foreign body"],
    "Lymphangiectasia": ["lymphangioectasis"],
    "Normal": [],
    "Ulcer": ["ulcer"],
}
CV2024_CLASSES = sorted([*GALAR_FLAGS, "Polyp", "Worms"])
# Each class as the fold files and as the folders spell it.
KVASIR_CLASSES = {
    "Angiectasia": "Angiectasia",
    "Blood": "Blood - fresh",
    "Erosion": "Erosion",
    "Erythematous": "Erythema",
    "Foreign Bodies": "Foreign body",
    "Lymphangiectasia": "Lymphangiectasia",
    "Normal": "Normal clean mucosa",
    "Ulcer": "Ulcer",
    "Ileo-cecal valve": "Ileocecal valve",
    "Pylorus": "Pylorus",
    "Reduced Mucosal View": "Reduced mucosal view",
}
STATIONS = [
    *(wall + region for region in "1234" for wall in "GALP"),
    *(wall + region for region in "56" for wall in "ALP"),
    "OTHERCLASS",
]
RATERS = {"FG1": "FG1 (Team A)", "FG2": "FG2 (Team A)", "G1": "G1 (Team B)", "G2": "G2 (Team B)"}
PAIRS = {
    "FG": ("FG1", "FG2"),
    "G": ("G1", "G2"),
    **{f"{a}-{b}": (a, b) for a in ("FG1", "FG2") for b in ("G1", "G2")},
}


def pixels(hue, rng, size=32):
    colour = np.array(colorsys.hsv_to_rgb(hue, 0.8, 0.8)) * 255
    blotches = np.kron(rng.normal(0, 18, (8, 8, 3)), np.ones((size // 8, size // 8, 1)))
    return np.clip(colour + blotches, 0, 255).astype(np.uint8)


def draw(path, hue, rng, size=32):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(hue, rng, size)).save(path)


def write_clip(path, frames, **options):
    """H.264 at 15 frames a second, from RGB arrays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            "libx264", 15, options={"preset": "ultrafast", "threads": "1"}
        )
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows(rows)


def write_galar_labels(path, frames, columns=GALAR_COLUMNS):
    """`frames` maps each frame's number to the columns that are set."""
    rows = [
        [{"index": index, "frame": frame, "section": ""}.get(c, int(c in flags)) for c in columns]
        for index, (frame, flags) in enumerate(frames.items())
    ]
    write_rows(path, [columns, *rows])


def galar(folder, videos=4, per_class=2, seed=0):
    """Keeps `videos * per_class` frames of each class. Three more per video get dropped."""
    rng = np.random.default_rng(seed)
    for video in range(1, videos + 1):
        home = [str(video), f"{video:03d}", f"Galar_Frames_1_to_10/{video}"][video % 3]
        frames = {0: ["mouth"], 5: ["colon", "polyp"], 10: ["colon", "ulcer", "erosion"]}
        for label, flags in [*GALAR_FLAGS.items()] * per_class:
            number = 5 * len(frames)
            frames[number] = ["small intestine", "bubbles", *flags]
            draw(folder / home / f"frame_{number:06d}.PNG", CV2024_CLASSES.index(label) / 10, rng)
        columns = GALAR_COLUMNS + (GALAR_VIEW_COLUMNS if video == 2 else [])
        write_galar_labels(folder / "Labels" / f"{video}.csv", frames, columns)
    return folder


def kvasir_capsule(folder, videos=3, per_class=1, seed=0):
    """Each fold has `videos` videos, with `per_class` frames of each of the 11 classes."""
    rng = np.random.default_rng(seed)
    for fold in range(2):
        rows = [["filename", "label"]]
        for _ in range(videos):
            video = rng.bytes(8).hex()
            for index, (label, home) in enumerate([*KVASIR_CLASSES.items()] * per_class):
                rows.append([f"{video}_{100 * index}.jpg", label])
                draw(folder / "labelled_images" / home / rows[-1][0], index % 11 / 11, rng)
        write_rows(folder / "official_splits" / f"split_{fold}.csv", rows)
    return folder


def cv2024(folder, per_class=2, test=True, seed=0):
    """Training and validation with `per_class` images per class and source, and a test set."""
    rng = np.random.default_rng(seed)
    videos = [rng.bytes(8).hex() for _ in range(3)]
    numbers = itertools.count(100, 100)
    for split in ("training", "validation"):
        rows = [["image_path", "Dataset", *CV2024_CLASSES]]
        for label, source in [*itertools.product(CV2024_CLASSES, ["KVASIR", "SEE-AI"])] * per_class:
            number = next(numbers)
            stem = f"{videos[number % 3]}_{number}" if source == "KVASIR" else f"image{number:05d}"
            path = f"{split}/{label}/{source}/{stem}.jpg"
            draw(folder / path, CV2024_CLASSES.index(label) / 10, rng)
            rows.append(
                [path.replace("/", "\\"), source, *(int(c == label) for c in CV2024_CLASSES)]
            )
        write_rows(folder / split / f"{split}_data.xlsx", rows)
    return cv2024_test(folder, 2 * per_class, seed=seed) if test else folder


def cv2024_test(folder, per_class=4, by_class=False, seed=0):
    """The test set alone: one folder and a label file, or else sorted into class folders."""
    rng = np.random.default_rng([seed, 1])
    rows = [["image_path", "class_label"]]
    for label in CV2024_CLASSES * per_class:
        name = f"{rng.bytes(5).hex()}.jpg"
        home = folder / "Testing set" / (label if by_class else "Images")
        draw(home / name, CV2024_CLASSES.index(label) / 10, rng)
        rows.append([f"Test set, sorted/{label}\\{name}", label])
    if not by_class:
        write_rows(folder / "test_data.xlsx", rows)
    return folder


def gastrohun(folder, patients=(4, 2, 2), stations=STATIONS, clips=True, frames=30, seed=0):
    """An image and a clip per patient and station. `patients` counts Train, Validation, Test.

    The raters all agree on each split's first patient, and err now and then on the others.
    """
    rng = np.random.default_rng(seed)
    splits = np.repeat(["Train", "Validation", "Test"], patients).tolist()
    for kind in ["image", "sequence"] if clips else ["image"]:
        rows = []
        for (patient, split), station in itertools.product(enumerate(splits, 1), stations):
            hue = stations.index(station) / len(stations)
            name = f"{uuid.UUID(bytes=rng.bytes(16))}.{'jpg' if kind == 'image' else 'mp4'}"
            if kind == "image":
                draw(folder / "Labeled Images" / str(patient) / name, hue, rng)
            else:
                still = pixels(hue, rng)
                moving = [np.roll(still, step, axis=1) for step in range(frames)]
                write_clip(folder / "Labeled Sequences" / str(patient) / name, moving)
            error_rate = 0 if patient == splits.index(split) + 1 else 0.12
            given = {
                rater: str(rng.choice(stations)) if rng.random() < error_rate else station
                for rater in RATERS
            }
            identity = {"num patient" if kind == "image" else "num_patient": patient}
            rows.append({**identity, "filename": name, **_label_columns(given), "set_type": split})
        table = pd.DataFrame(rows)
        (folder / "official_splits").mkdir(exist_ok=True)
        table.to_csv(folder / "official_splits" / f"{kind}_classification.csv")
        if kind == "image":
            table.drop(columns="set_type").to_json(folder / "gastrohun-image-metadata.json")
    return folder


def _label_columns(given):
    def agreed(raters, needed):
        votes = [given[rater] for rater in raters]
        return next((vote for vote in votes if votes.count(vote) >= needed), None)

    return {
        **{column: given[rater] for rater, column in RATERS.items()},
        "Complete agreement": agreed(RATERS, 4),
        "Triple agreement": agreed(RATERS, 3),
        **{f"{name} agreement": agreed(pair, 2) for name, pair in PAIRS.items()},
    }
