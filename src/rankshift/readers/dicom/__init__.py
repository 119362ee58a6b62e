"""DICOM files, as a viewer shows them. pydicom is imported only once a file is opened."""

from rankshift.readers.dicom.file import DicomFile, NoImage
from rankshift.readers.dicom.recognising import DICOM_SUFFIXES, is_dicom

__all__ = ["DICOM_SUFFIXES", "DicomFile", "NoImage", "is_dicom"]
