"""One adapter per dataset layout. Each lists items and labels, and opens no image."""

from rankshift.datasets.adapters import cv2024, folders, galar, gastrohun, kvasir_capsule, table
from rankshift.datasets.adapters.listing import Adapter

MEDIA = ("media", "every")
MARKS = ("blank", "uncertain")
ADAPTERS = {
    "table": Adapter(
        table.read,
        (*MEDIA, "file", "frame", "label", "split", "raters", "root", "rest_class", *MARKS),
    ),
    "folders": Adapter(folders.read, (*MEDIA, "dicom")),
    "kvasir-capsule": Adapter(kvasir_capsule.read, ("root",)),
    "cv2024": Adapter(cv2024.read, ("root",)),
    "galar": Adapter(galar.read, ("root", "cap", "seed", *MARKS)),
    "gastrohun": Adapter(gastrohun.read, ("media", "root")),
}
