"""One adapter per dataset layout. Each lists items and labels, and opens no image."""

from rankshift.datasets.adapters import cv2024, folders, galar, gastrohun, kvasir_capsule, table
from rankshift.datasets.adapters.listing import Adapter

MARKS = ("blank", "uncertain")
ADAPTERS = {
    "table": Adapter(
        table.read,
        ("media", "file", "frame", "label", "split", "raters", "root", "rest_class", *MARKS),
    ),
    "folders": Adapter(folders.read, ("media", "dicom")),
    "kvasir-capsule": Adapter(kvasir_capsule.read, ("root",)),
    "cv2024": Adapter(cv2024.read, ("root",)),
    "galar": Adapter(galar.read, ("root", "cap", "seed", *MARKS)),
    "gastrohun": Adapter(gastrohun.read, ("media", "root")),
}
