"""Reads and writes what a job needs between the ledger and the spool."""

from pydantic import TypeAdapter

from dicom_node.jobs.job import JobSpec
from dicom_node.ledger import instances
from dicom_node.ledger.database import Ledger
from dicom_node.spool.location import Location
from dicom_node.spool.segments import FOLDER

_SPEC = TypeAdapter(JobSpec)


def spec_to_json(spec: JobSpec) -> str:
    """Return a spec as the ledger stores it."""
    # Without a decline it has no code, and so the very text that release 0.1.0 digested.
    return _SPEC.dump_json(spec, exclude=None if spec.decline else {"decline_code"}).decode()


def spec_from_json(text: str) -> JobSpec:
    """Return the spec that this release or an earlier one has stored."""
    return _SPEC.validate_json(text)


def instance_locations(ledger: Ledger, study_id: int) -> dict[str, Location]:
    """Return where each of a study's instances lies in the spool, by SOP instance UID."""
    spool = ledger.data_dir / FOLDER
    return {
        one.sop_uid: Location(f"{spool}/{one.segment}", one.start, one.size, one.digest)
        for one in instances.of_study(ledger, study_id)
    }
