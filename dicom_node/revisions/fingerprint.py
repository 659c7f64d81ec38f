"""A result's fingerprint: digests of what it was made from, apart by what a change means.

They cover values and not stored bytes, so a PACS may re-encode a study without changing them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from dicom_node import __version__
from dicom_node.revisions.digests import digest, settings_digest
from inference.case import LESION_LABEL, Case, ReaderWork
from inference.findings import Findings
from inference.pipeline import Settings, all_routes
from inference.routing.manifest import Manifest

if TYPE_CHECKING:
    from pydicom import Dataset

    from inference.models.bundle import Bundle

IDENTITY_TAGS = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "AccessionNumber"),
)


@dataclass(frozen=True)
class Fingerprint:
    """What a result was made from. A decline that stopped the analysis has only `identity`."""

    identity: str | None = None  # The patient and the study that the result is filed under
    study: str | None = None  # The measured images, and all that is known of scan and patient
    contours: str | None = None  # The contours that were used, if any
    reader: str | None = None  # What readers have typed, corrected and overruled, if anything
    signature: str | None = None  # The last signature, if any, whether or not it still holds
    priors: str | None = None  # The patient's earlier scans, if any
    backdrop: str | None = None  # The images that are only drawn behind the pictures, if any
    setup: str | None = None  # The site's settings and models
    release: str | None = None  # The version of dicom-node
    legacy: str | None = None  # Release 0.1.0's one digest of identity, study and setup

    def as_dict(self) -> dict[str, str]:
        """Return the fields that are set, as the ledger stores them."""
        return known_fields(self)


@dataclass(frozen=True)
class AnalysedInputs:
    """All that a finished analysis has used."""

    manifest: Manifest
    case: Case
    findings: Sequence[Findings]
    settings: Settings
    bundles: Sequence[Bundle]

    def volume_digests(self) -> dict[str, tuple[str, list[str]]]:
        """Return the digest and the instance UIDs of each volume, by its key in the case."""
        return {
            name: (volume.digest(), sorted(self.manifest.volumes.get(name, ())))
            for name, volume in self.case.volumes.items()
        }


def take_fingerprint(identity: Dataset, inputs: AnalysedInputs | None) -> Fingerprint:
    """Return the fingerprint of a job. Without `inputs`, the job has declined to analyse."""
    filed_under = digest(tag_values(identity, (*IDENTITY_TAGS, "StudyDate")))
    fingerprint = Fingerprint(filed_under, release=__version__)
    if inputs is None:
        return fingerprint
    case, route, volumes = inputs.case, all_routes()[inputs.case.route], inputs.volume_digests()
    measured = {name: one for name, one in volumes.items() if name in inputs.manifest.measured}
    backdrops = [pixels for name, (pixels, _) in volumes.items() if name not in measured]
    return replace(
        fingerprint,
        study=digest(
            measured,
            [frame.volume.digest() for frame in case.frames],
            case.tracer,
            known_fields(replace(case.pet, basis="")),  # The basis only puts the rest into words.
            (known_fields(case.clinical), case.order_text) if route.takes_clinical else None,
            len(inputs.manifest.omissions),  # Their number, so that they can be reworded
        ),
        contours=_contours_digest(case, inputs.findings),
        reader=_reader_digest(case.work),
        signature=digest(signed.reader, signed.at) if (signed := case.work.signature) else None,
        backdrop="".join(backdrops) or None,
        setup=digest(settings_digest(inputs.settings), sorted(b.checksum for b in inputs.bundles)),
    )


def _contours_digest(case: Case, findings: Sequence[Findings]) -> str | None:
    """Return a digest of the contours that the findings rest on, or None if they rest on none."""
    used = [case.contours[place] for part in findings for place in part.contours_used]
    contours = sorted(
        (one.mask.digest(), one.drawn_on, LESION_LABEL if one.requested else one.name)
        for one in used
    )
    return digest(contours) if contours else None


def _reader_digest(work: ReaderWork) -> str | None:
    """Return a digest of a reader's work, or None if there is none. Lesions count as contours."""
    typed = work.typed.phrases and [*work.typed.phrases, work.typed.author]
    edits = [asdict(edit) for edit in work.edits]
    references = {organ: asdict(moved) for organ, moved in work.references.items()}
    parts = typed, edits, references, dict(work.overruled)
    return digest(*parts) if any(parts) else None


def tag_values(dataset: Dataset, keywords: Iterable[str]) -> list[str]:
    """Return the texts of some tags, without the padding that differs between encodings."""
    return [str(dataset.get(keyword) or "").rstrip("^ ") for keyword in keywords]


def known_fields(values: Any) -> dict[str, Any]:
    """Return a dataclass's fields that are not None, so that a new field changes no digest."""
    return {name: value for name, value in asdict(values).items() if value is not None}
