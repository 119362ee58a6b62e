"""The public datasets: where they are, on what terms, and how large a whole copy is."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rankshift.errors import InputError, suggest

FIGSHARE_FILE = "https://ndownloader.figshare.com/files/{}"
FIGSHARE_ARTICLE = "https://api.figshare.com/v2/articles/{}/files?page_size=1000"
KVASIR_SPLITS = "https://raw.githubusercontent.com/simula/kvasir-capsule/master/official_splits"


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    checksum: str | None = None  # such as "md5:0d6b..."


@dataclass(frozen=True)
class Article:
    """The files of a figshare article whose names match. figshare gives their checksums."""

    url: str
    pattern: str


@dataclass(frozen=True)
class DownloadPart:
    """Files that are unpacked into one subfolder."""

    folder: str
    source: tuple[RemoteFile, ...] | Article
    clips: bool = False  # fetched only on request


@dataclass(frozen=True)
class PublicDataset:
    title: str
    terms: str
    citation: str
    parts: tuple[DownloadPart, ...] = ()
    manual_steps: str = ""
    # Items by media and split, as in the published label files.
    items: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


KVASIR_FOLDS = tuple(RemoteFile(f"split_{k}.csv", f"{KVASIR_SPLITS}/split_{k}.csv") for k in "01")
KVASIR_IMAGES = RemoteFile(
    "kvasir-capsule-labeled-images.zip",
    "https://datasets.simula.no/downloads/kvasir-capsule/kvasir-capsule-labeled-images.zip",
    "sha256:f8fcaee9e45d58c76a1e156259cbdab946b67974ba93a0bfe4dbe9c69a81e9d6",
)
GASTROHUN = FIGSHARE_ARTICLE.format(27308133)
GASTROHUN_IMAGES = RemoteFile(
    "Labeled Images.zip", FIGSHARE_FILE.format(50010117), "md5:0d6b48a36a21388123cc5d0231dbd362"
)

CATALOG = {
    "kvasir-capsule": PublicDataset(
        "Kvasir-Capsule",
        "Research and education, with citation. Competitions and commercial use need the "
        "authors' written permission.",
        "Smedsrud et al., Kvasir-Capsule, a video capsule endoscopy dataset. Scientific Data 8, "
        "142 (2021). doi:10.1038/s41597-021-00920-z",
        (
            DownloadPart("official_splits", KVASIR_FOLDS),
            DownloadPart("images", (KVASIR_IMAGES,)),
        ),
        items={"image": {"split_0": 23_061, "split_1": 24_100}},
    ),
    "cv2024": PublicDataset(
        "Capsule Vision 2024",
        "Use with citation. The frames come from Kvasir-Capsule, SEE-AI, KID and AIIMS, whose own "
        "terms apply too.",
        "Handa et al., Capsule Vision 2024 Challenge: Multi-Class Abnormality Classification for "
        "Video Capsule Endoscopy (2024). arXiv:2408.04940. For the SEE-AI frames also Yokote et "
        "al. (2024).",
        (
            DownloadPart(
                "development", (RemoteFile("Dataset.zip", FIGSHARE_FILE.format(48018562)),)
            ),
            DownloadPart("test", Article(FIGSHARE_ARTICLE.format(27200664), r".*\.(zip|xlsx)")),
        ),
        items={"image": {"training": 37_607, "validation": 16_132, "test": 4_385}},
    ),
    "galar": PublicDataset(
        "Galar",
        "CC BY 4.0; the authors ask for written consent to uses beyond research and education.",
        "Le Floch et al., Galar - a large multi-label video capsule endoscopy dataset. "
        "figshare article 25304616.",
        manual_steps=(
            "Galar takes 604 GB, so fetch it by hand from figshare article 25304616:\n"
            "  https://plus.figshare.com/articles/dataset/"
            "Galar_-_a_large_multi-label_video_capsule_endoscopy_dataset/25304616\n"
            "  1. Unpack the corrected labels (file 60383963, MD5 "
            "4428f8d4341cc41ade9fd547c19b6e48) into FOLDER/Labels.\n"
            "  2. Unpack the Galar_Frames archives into FOLDER, at any depth.\n"
            "  3. Run `rankshift data check galar --dir FOLDER`, and set `path: FOLDER` in "
            "params.yaml.\n"
            "Keep FOLDER outside the study's data/, or DVC will hash all of it."
        ),
    ),
    "gastrohun": PublicDataset(
        "GastroHUN",
        "CC BY-NC 4.0: no commercial use, and with citation.",
        "Bravo et al., GastroHUN an Endoscopy Dataset of Complete Systematic Screening Protocol "
        "for the Stomach. Scientific Data (2025). doi:10.1038/s41597-025-04401-5",
        (
            DownloadPart("labels", Article(GASTROHUN, r".*(split|metadata|classification).*")),
            DownloadPart("images", (GASTROHUN_IMAGES,)),
            DownloadPart("clips", Article(GASTROHUN, r"labeled.sequences.*\.zip"), clips=True),
        ),
        items={
            "image": {"Train": 6_165, "Validation": 1_316, "Test": 1_353},
            "clip": {"Train": 3_401, "Validation": 654, "Test": 674},
        },
    ),
}


def look_up(name: str) -> PublicDataset:
    """The catalog's entry, or InputError with the nearest name."""
    if name not in CATALOG:
        raise InputError(f"no public dataset is named '{name}'\n  {suggest(name, CATALOG)}")
    return CATALOG[name]


def credit(dataset: PublicDataset) -> str:
    """The title, terms and citation, as three lines."""
    return f"{dataset.title}\nTerms: {dataset.terms}\nCite: {dataset.citation}"
