"""DICOM tags as columns. One that could identify a patient becomes a pseudonym.

A pseudonym is not computed from the id, so no trying of ids can undo it, and there is no key to
keep. It is a hash of one of the patient's files, and so the same wherever those files are.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rankshift.columns.missing import names_no_group
from rankshift.errors import InputError
from rankshift.files import content_hash, read_json, write_json
from rankshift.progress import progress
from rankshift.readers.dicom import DicomFile, is_dicom
from rankshift.readers.spelling import name_key
from rankshift.readers.tables.names import column_key

CACHE_FOLDER = "tags-1"  # The number is the format's version.
PSEUDONYM = r"anon-[0-9a-f]{16}"
# Shown as they are: codes, ages and numbers, and these texts. Any other tag gets pseudonyms.
PLAIN_TYPES = frozenset(("CS", "AS", "DS", "IS", "US", "SS", "UL", "SL", "FL", "FD"))
PLAIN_TAGS = frozenset(
    (
        *("Manufacturer", "ManufacturerModelName", "SoftwareVersions", "DeviceSerialNumber"),
        *("StationName", "DetectorID", "InstitutionName", "InstitutionalDepartmentName"),
        *("ProtocolName", "ConvolutionKernel", "StudyDescription", "SeriesDescription"),
        *("EthnicGroup", "ClinicalTrialSiteID", "ClinicalTrialSiteName"),
        *("SOPClassUID", "TransferSyntaxUID"),
    )
)
NO_VALUE_TYPES = ("SQ", "OB", "OW", "OF", "OD", "OL", "OV", "UN", "NONE")
SOUGHT_IN_NAMES = ("PatientID", "PatientName", "PatientBirthDate", "AccessionNumber")
NOBODY = re.compile(r"anon(ym\w*)?|removed|redacted", re.IGNORECASE)
NO_NAMES = ("patient", "subject", "case", "test", "train")  # which anonymising leaves as names
SHORT_ID = 3  # with fewer characters, an id is in many a file's name by chance
LONG_ID = 6  # from this many characters, an id is no part of another word by chance


def is_pseudonym(group: str) -> bool:
    return re.fullmatch(PSEUDONYM, group) is not None


def tag_named(name: str) -> str | None:
    """The keyword of the tag, in any letter case and spacing."""
    return _keywords().get(column_key(name))


@cache
def _keywords() -> dict[str, str]:
    from pydicom.datadict import DicomDictionary

    return {
        column_key(keyword): keyword
        for kind, *_, keyword in DicomDictionary.values()
        if keyword and not any(other in kind for other in NO_VALUE_TYPES)
    }


def identifies(keyword: str) -> bool:
    from pydicom.datadict import dictionary_VR

    return keyword not in PLAIN_TAGS and dictionary_VR(keyword)[:2] not in PLAIN_TYPES


@dataclass(frozen=True)
class FileTags:
    """All that may be known of a file's header."""

    values: dict[str, str]  # by keyword: a value, a pseudonym, or ""
    # If the file's name or folders hold its patient's id, name, birth date or accession number:
    # a name for it that doesn't.
    alias: str = ""


@dataclass(frozen=True)
class _Header:
    values: Mapping[str, str]
    digest: str
    issuer: str
    born: str
    is_in_name: bool


@dataclass(frozen=True)
class _Patient:
    pseudonym: str
    issuers: frozenset[str]
    years: frozenset[int]  # of birth

    def may_be(self, other: "_Patient") -> bool:
        """Two hospitals may each have a patient 1. Anonymising may shift a date of birth."""
        if self.issuers and other.issuers and self.issuers.isdisjoint(other.issuers):
            return False
        return min((abs(a - b) for a in self.years for b in other.years), default=0) <= 1


@dataclass(frozen=True)
class _Batch:
    names: Mapping[str, str]
    keywords: Sequence[str]
    missing: Sequence[str]


class TagReader:
    """Reads the datasets of one study or command in turn. A patient keeps the pseudonym from the
    first dataset that has them, so a later one changes nothing of the earlier ones."""

    def __init__(self, cache: Path | None = None) -> None:
        self._cache = cache
        self._history = ""  # a hash of all that the pseudonyms so far depend on
        self._unread: list[_Batch] = []  # served from the cache, which holds no id
        self._patients: dict[tuple[str, str], list[_Patient]] = defaultdict(list)

    def read(
        self, names: Mapping[str, str], keywords: Sequence[str], missing: Sequence[str] = ()
    ) -> dict[str, FileTags]:
        """By file, for the readable DICOM files among the keys of `names`, which gives each one's
        name in the outputs. An id in `missing` counts as none."""
        batch = _Batch(names, keywords, missing)
        if self._cache is None:
            return self._read(batch)[0]
        stamps = [(file, name, _stamp(file)) for file, name in names.items()]
        self._history = content_hash([self._history, stamps, keywords, missing])
        place = content_hash([next(iter(names), ""), keywords])
        stored = self._cache / CACHE_FOLDER / f"{place[:32]}.json"
        with suppress(InputError, OSError, ValueError, KeyError, TypeError):
            if (content := read_json(stored))["key"] == self._history:
                found = {file: FileTags(*entry) for file, entry in content["files"].items()}
                self._unread.append(batch)
                return found
        while self._unread:
            self._read(self._unread.pop(0))
        found, is_whole = self._read(batch)
        with suppress(OSError, ValueError):  # A cache only saves time.
            if is_whole:
                files = {file: [tags.values, tags.alias] for file, tags in found.items()}
                write_json(stored, {"key": self._history, "files": files})
        return found

    def _read(self, batch: _Batch) -> tuple[dict[str, FileTags], bool]:
        """Also whether every DICOM file could be read."""
        hidden = list(filter(identifies, batch.keywords))
        headers, is_whole = {}, True
        with progress("reading tags", len(batch.names)) as advance:
            for file, name in batch.names.items():
                try:
                    if is_dicom(file):
                        headers[file] = _header(Path(file), name, batch.keywords, hidden)
                except InputError:
                    is_whole = False
                advance(1)
        shown = {key: self._pseudonyms(key, headers.values(), batch.missing) for key in hidden}
        found = {}
        for file, header in headers.items():
            values = {k: shown[k].get(v, "") if k in shown else v for k, v in header.values.items()}
            found[file] = FileTags(values, f"{_pseudonym('file', header)}.dcm" * header.is_in_name)
        return found, is_whole

    def _pseudonyms(
        self, keyword: str, headers: Iterable[_Header], missing: Sequence[str]
    ) -> dict[str, str]:
        by_id, blank = defaultdict(list), {"", *map(name_key, missing)}
        for header in headers:
            by_id[header.values[keyword]].append(header)
        pseudonyms = {}
        for value, own in by_id.items():
            if name_key(value) in blank or names_no_group(value) or NOBODY.fullmatch(value):
                continue
            patient = _Patient(
                _pseudonym(keyword, min(own, key=lambda header: header.digest)),
                frozenset(name_key(header.issuer) for header in own if header.issuer),
                frozenset(int(h.born[:4]) for h in own if re.match(r"[12][0-9]{3}", h.born)),
            )
            namesakes = self._patients[keyword, value]
            if (known := next(filter(patient.may_be, namesakes), None)) is None:
                namesakes.append(known := patient)
            pseudonyms[value] = known.pseudonym
        return pseudonyms


def _pseudonym(purpose: str, header: _Header) -> str:
    return f"anon-{content_hash([purpose, header.digest])[:16]}"


def _header(path: Path, name: str, keywords: Sequence[str], hidden: Sequence[str]) -> _Header:
    file = DicomFile(path)
    # Ids that differ only in letter case are one, as are the groups of any table.
    values = {key: file.tag(key).casefold() if key in hidden else file.tag(key) for key in keywords}
    if not hidden:
        return _Header(values, "", "", "", False)
    private = [file.tag(keyword) for keyword in (*SOUGHT_IN_NAMES, *hidden)]
    private += re.split(r"[\W_]+", file.tag("PatientName"))
    traits = file.tag("IssuerOfPatientID"), file.tag("PatientBirthDate")
    return _Header(values, file.digest(), *traits, any(_occurs(text, name) for text in private))


def _occurs(text: str, name: str) -> bool:
    """Exports write other signs between the parts of an id, or none."""
    sought, words = (re.findall(r"[^\W_]+", written.casefold()) for written in (text, name))
    if len(text) < SHORT_ID or not sought or NOBODY.fullmatch(text) or text.casefold() in NO_NAMES:
        return False
    if len("".join(sought)) >= LONG_ID:
        return "".join(sought) in "".join(words)
    return f" {' '.join(sought)} " in f" {' '.join(words)} "


def _stamp(file: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(file)  # noqa: PTH116
        return status.st_size, status.st_ctime_ns
    return None
