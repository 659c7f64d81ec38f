"""Reads and writes what a job needs between the ledger and the spool."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from dicom_node.jobs.job import JobSpec
from dicom_node.ledger import instances
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.instances import InstanceRow
from dicom_node.spool.location import Location, SpoolDamaged
from dicom_node.spool.segments import FOLDER
from inference.case import ReaderWork
from inference.dicom.header import Header, read_header
from inference.errors import Decline

_SPEC = TypeAdapter(JobSpec)


def spec_to_json(spec: JobSpec) -> str:
    """Return a spec as the ledger stores it."""
    # Newer fields are left out unless used, which gives the very text that release 0.1.0 digested.
    unused = {name for name in ("omissions", "required") if not getattr(spec.manifest, name)}
    exclude: dict[str, Any] = {"manifest": unused} | (
        {} if spec.decline else {"decline_code": True}
    )
    exclude |= {"work": True} if spec.work == ReaderWork() else {}
    return _SPEC.dump_json(spec, exclude=exclude).decode()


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


def stored_headers(ledger: Ledger, stored: Sequence[InstanceRow]) -> list[Header]:
    """Return the headers of one study's instances.

    A header that an earlier release stored is read anew from the spool, since that release may
    have missed or misread something. If the file cannot be read, the old header stands.
    """
    headers = [Header.from_json(instance.header) for instance in stored]
    outdated = [index for index, header in enumerate(headers) if header.is_outdated]
    locations = instance_locations(ledger, stored[0].study_id) if outdated else {}
    for index in outdated:
        with suppress(OSError, SpoolDamaged, Decline):
            headers[index] = read_header(locations[stored[index].sop_uid].read())
            instances.put(ledger, replace(stored[index], header=headers[index].to_json()))
    return headers
