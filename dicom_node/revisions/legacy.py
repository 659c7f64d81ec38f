"""Lets the policy compare a job with a revision that release 0.1.0 stored.

That release kept one digest of a result's inputs. We compute the same digest of today's inputs,
so the formulas in this file must never change.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from dicom_node.revisions.digests import digest, settings_digest
from dicom_node.revisions.fingerprint import (
    IDENTITY_TAGS,
    AnalysedInputs,
    Fingerprint,
    known_fields,
    tag_values,
)
from dicom_node.revisions.policy import CurrentRevision
from inference.case import CT
from inference.pipeline import all_routes

if TYPE_CHECKING:
    from pydicom import Dataset

_PET_FACTS = ("is_suv", "weight_kg", "dose_mbq", "uptake_min", "duration_min")


def with_full_fingerprint(
    current: CurrentRevision, todays: Fingerprint, identity: Dataset, inputs: AnalysedInputs | None
) -> CurrentRevision:
    """Give a revision of 0.1.0 those parts of today's fingerprint that its digest confirms.

    A later release's revision is returned as it is.
    """
    stored, tags = current.fingerprint, tag_values(identity, IDENTITY_TAGS)
    if stored.legacy is None:
        return current
    if stored.legacy == digest(current.route, tags, [one["reason"] for one in current.summaries]):
        stored = replace(stored, identity=todays.identity)
    elif inputs and stored.legacy == _report_digest(tags, inputs):
        stored = replace(stored, identity=todays.identity, setup=todays.setup)
        # That release took every CT for a backdrop, even one that the route measures.
        ct = inputs.case.volumes.get(CT) if CT in inputs.manifest.measured else None
        if ct is None or ct.digest() == stored.backdrop:
            stored = replace(stored, study=todays.study)
    return replace(current, fingerprint=stored)


def _report_digest(identity_tags: list[str], inputs: AnalysedInputs) -> str:
    """Return the digest that release 0.1.0 gave a report made from these inputs."""
    case = inputs.case
    pet = {name: value for name, value in known_fields(case.pet).items() if name in _PET_FACTS}
    clinical = (known_fields(case.clinical), case.order_text, case.has_earlier_scan)
    return digest(
        case.route,
        identity_tags,
        {name: volume for name, volume in inputs.volume_digests().items() if name != CT},
        [frame.volume.digest() for frame in case.frames],
        [],
        case.tracer,
        pet | {"basis": ""},
        clinical if all_routes()[case.route].takes_clinical else None,
        settings_digest(inputs.settings),
        sorted(bundle.checksum for bundle in inputs.bundles),
    )
