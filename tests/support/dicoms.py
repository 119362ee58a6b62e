"""DICOM files of made-up patients. pydicom's own test data is never used, as it may download."""

import hashlib

import numpy as np
from pydicom import Dataset, FileMetaDataset, config, uid

# In every file of `write_patient`. None of these may reach an output.
SECRETS = {
    "PatientName": "Quenneville^Xiomara",
    "PatientBirthDate": "19470823",
    "AccessionNumber": "ACC7731905",
    "InstitutionName": "Saint Ermengarde",
    "ReferringPhysicianName": "Vanterpool^Iggy",
    "StudyInstanceUID": "not-a-uid-Zebulon",  # which pydicom warns of, by its value
}


def dataset_of(pixels, photometric=None, bits=None, frames=1, **tags):
    """`pixels` is ([frames,] rows, columns[, 3])."""
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.SOPClassUID = uid.SecondaryCaptureImageStorage
    header.SOPInstanceUID = "1.2.3"  # as careless exports have it
    colour = pixels.ndim == 3 + (frames > 1)
    kind = photometric or ("RGB" if colour else "MONOCHROME2")
    header.set_pixel_data(pixels, kind, bits or 8 * pixels.itemsize, generate_instance_uid=False)
    with config.disable_value_validation():
        for keyword, value in tags.items():
            setattr(header, keyword, value)
    return header


def save(header, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def write_dicom(path, pixels, syntax=None, **settings):
    header = dataset_of(np.asarray(pixels), **settings)
    if syntax:
        header.compress(syntax, generate_instance_uid=False)
    return save(header, path)


def write_patient(path, patient, channel=0, frames=1, **tags):
    """Noise that follows from the patient and the path's end, and is brighter in one `channel`."""
    seed = hashlib.sha256("/".join([patient, *path.parts[-3:]]).encode()).digest()
    pixels = np.random.default_rng(list(seed)).integers(0, 160, (frames, 16, 16, 3), np.uint8)
    pixels[..., channel] += 80
    tags = SECRETS | {"PatientID": patient} | tags
    return write_dicom(path, pixels if frames > 1 else pixels[0], frames=frames, **tags)
