"""A cohort file: a row for each case, with its images or its features, and its outcome."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from inference.case import Clinical
from inference.dicom.mr.names import SEQUENCE_NAMES
from inference.errors import InputError
from inference.models.bundle import Outcome
from inference.pipeline import Route, all_routes, route_named
from inference.tabular.cells import is_blank
from inference.tabular.clinical import (
    ACCESSION,
    STUDY_UID,
    clinical_columns,
    clinical_of,
    identifier,
)
from inference.tabular.tables import Sheet, SheetRow, Value, read_table
from inference.text.words import compact
from inference.training.cohorts.answers import LABEL_HEADINGS, Answers
from inference.training.cohorts.outcome import FollowUp, NoOutcome, TimeToEvent

IMAGES = ("pet", "ct", *SEQUENCE_NAMES)
"""Columns that name a NIfTI or NRRD file; they are the keys of `Case.volumes`."""

MAX_CASES = 10_000

_PERSONS = ("patient", "subject", "participant")
_NUMBERS = ("id", "no", "nr", "num", "number", "code")
_PATIENT = (
    *_PERSONS,
    *(f"{who} {number}" for who in (*_PERSONS, "pat", "pt", "patienten") for number in _NUMBERS),
    *("mrn", "pid"),
)
_HEADINGS: Mapping[str, tuple[str, ...]] = {
    "id": ("id", "case", "case id", *_PATIENT, *ACCESSION, *STUDY_UID),
    "patient": (*_PATIENT, "patient name"),
    "label": LABEL_HEADINGS,
    "dicom": ("dicom", "dicom folder", "dicom path", "folder", "path", "study folder"),
    "mask": ("mask", "masks", "contour", "contours"),
    "reference_mask": ("reference mask", "reference masks"),
    "second_mask": ("second mask", "second masks", "second reader mask"),
    "tracer": ("tracer",),
    "site": ("site", "centre", "center", "hospital", "institution", "trial"),
    "split": ("split", "set"),
    "accession": ACCESSION,
    "study_uid": STUDY_UID,
    **{name: (name,) for name in IMAGES},
}
_FILES = ("dicom", "mask", "reference_mask", "second_mask", *IMAGES)
_TRAIN = {"train", "training", "development", "dev"}
_TEST = {"test", "testing", "validation", "val", "holdout", "heldout", "internal", "external"}
_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class Member:
    """One case of a cohort, as its row describes it."""

    row: int
    id: str
    patient: str  # Its ID, unless a column says which cases are one patient's
    label: int | None = None  # 1 or 0; None only if the cohort was read without labels
    dicom: Path | None = None  # A folder or zip
    images: Mapping[str, Path] = field(default_factory=dict)  # By `IMAGES`, if not DICOM
    masks: tuple[Path, ...] = ()  # Contours that the model's inputs are measured in
    reference_masks: tuple[Path, ...] = ()  # To judge the automatic mask by
    second_masks: tuple[Path, ...] = ()  # A second reader's
    tracer: str | None = None
    clinical: Clinical = field(default_factory=Clinical)
    progression: TimeToEvent | None = None
    survival: TimeToEvent | None = None
    site: str = ""
    held_out: bool | None = None  # None where the file has no split
    calls: Mapping[str, float] = field(default_factory=dict)  # Readers and signs, by heading
    accession: str = ""
    study_uid: str = ""


@dataclass(frozen=True)
class Exclusion:
    """A row that is left out, with the reason."""

    row: int
    id: str
    reason: str


@dataclass(frozen=True)
class Cohort:
    """The usable cases of a cohort file, and the rows that were left out."""

    table: Sheet
    members: tuple[Member, ...]
    excluded: tuple[Exclusion, ...]
    roles: Mapping[str, str]  # The heading of each column that we know, by our name for it

    @property
    def has_images(self) -> bool:
        """Return whether any row names images to measure."""
        return any(member.dicom or member.images for member in self.members)

    def annotations(self) -> dict[int, dict[str, Value]]:
        """Return the cells that a feature table takes over, by row: all but the file names."""
        usable = {member.row for member in self.members}
        files = {self.roles.get(role) for role in _FILES}
        times = {column for column, _ in FollowUp(self.table).times.values()}
        return {
            row.number: {
                column: row.value(column) if column in times else row[column]
                for column in self.table.columns
                if column not in files
            }
            for row in self.table.rows
            if row.number in usable
        }


def read_cohort(
    path: Path,
    route_name: str,
    id_column: str | None = None,
    label_column: str | None = None,
    positive: str | None = None,
    need_labels: bool = True,
    outcome: Outcome | None = None,
) -> Cohort:
    """Read a cohort file or a feature table. Paths in it start at its own folder.

    A case with no ID or outcome is excluded. A value that can't be understood is an error.
    `outcome` is that of the model to be tested; without one, it is the route's.
    """
    route = route_named(route_name)
    chosen = {role: name for role, name in (("id", id_column), ("label", label_column)) if name}
    known = [name for names in _HEADINGS.values() for name in names]
    table = read_table(path, [*chosen.values(), *known])
    if len(table.rows) > MAX_CASES:
        raise InputError(f"{path.name} has more than {MAX_CASES:,} cases. Take a sample of them.")
    roles = _roles(table, chosen)
    if outcome is None and route.outcome:
        outcome = Outcome.of(route.outcome)
    answers = (
        Answers(
            table,
            roles,
            route.outcome,
            outcome,
            positive,
            bool(label_column),
        )
        if need_labels
        else None
    )
    reader = _Reader(table, route, roles, answers)
    members, excluded, errors = [], [], []
    for row in table.rows:
        try:
            members.append(reader.member(row))
        except NoOutcome as reason:
            excluded.append(Exclusion(row.number, row[roles["id"]], str(reason)))
        except InputError as error:
            errors.append(str(error))
    errors += _contradictions(table, members)
    if errors:
        more = [f"And {len(errors) - _ERRORS_SHOWN} more."] if len(errors) > _ERRORS_SHOWN else []
        raise InputError("\n".join(errors[:_ERRORS_SHOWN] + more))
    if not members:
        why = f" Row {excluded[0].row}: {excluded[0].reason}." if excluded else ""
        raise InputError(f"{path.name} has no case that can be used.{why}")
    return Cohort(table, tuple(members), tuple(excluded), roles)


class _Reader:
    """Turns the rows of one table into members."""

    def __init__(
        self, table: Sheet, route: Route, roles: Mapping[str, str], answers: Answers | None
    ) -> None:
        self.folder = table.path.resolve().parent
        self.roles = roles
        self.answers = answers
        self.follow_up = FollowUp(table)
        # Other routes' tables may stage other diseases in other ways.
        family = (other for other in all_routes().values() if other.family == route.family)
        takes_clinical = any(other.takes_clinical for other in family)
        self.clinical = clinical_columns(table) if takes_clinical else {}

    def member(self, row: SheetRow) -> Member:
        """Read one row. Raises `NoOutcome` if it is to be left out, or `InputError`."""

        def text(role: str) -> str:
            return "" if is_blank(cell := row[self.roles.get(role)]) else cell

        def paths(role: str) -> tuple[Path, ...]:
            names = (name.strip() for name in re.split(r"[;|\n]", text(role)))
            return tuple(self._path(name) for name in names if name)

        case_id = identifier(row, self.roles["id"])
        if not case_id:
            raise NoOutcome("no ID")
        return Member(
            row=row.number,
            id=case_id,
            patient=(text("patient") or case_id).casefold(),
            label=self.answers.label(row) if self.answers else None,
            dicom=self._path(text("dicom")) if text("dicom") else None,
            images={name: self._path(text(name)) for name in IMAGES if _is_file_name(text(name))},
            masks=paths("mask"),
            reference_masks=paths("reference_mask"),
            second_masks=paths("second_mask"),
            tracer=compact(text("tracer")) or None,
            clinical=clinical_of(row, self.clinical),
            progression=self.follow_up.progression(row),
            survival=self.follow_up.survival(row),
            site=text("site"),
            held_out=row.parse(self.roles.get("split"), _held_out),
            calls=self.answers.calls(row) if self.answers else {},
            accession=text("accession"),
            study_uid=text("study_uid"),
        )

    def _path(self, name: str) -> Path:
        return self.folder / name.replace("\\", "/")


def _roles(table: Sheet, chosen: Mapping[str, str]) -> dict[str, str]:
    """Find the heading of each column that we know. `chosen` holds those that the user named."""
    roles = {}
    for role, names in _HEADINGS.items():
        column = table.find(*([chosen[role]] if role in chosen else names))
        if column:
            roles[role] = column
        elif role in chosen or role == "id":
            name = chosen.get(role, role)
            close = get_close_matches(name, table.columns, n=1)
            cure = f'Did you mean "{close[0]}"?' if close else f"Name it with --{role}."
            raise InputError(f'{table.path.name} has no column "{name}". {cure}')
    if roles["id"] == roles.get("label"):
        raise InputError("--id and --label name the same column.")
    return roles


def _is_file_name(text: str) -> bool:
    """Return whether a cell names a file. A column "ADC" or "CT" may as well hold a value."""
    return bool(re.search(r"\.[A-Za-z]{2,4}$|[/\\]", text))


def _held_out(text: str) -> bool:
    """Return whether a cell of the column `split` puts its case among the test rows."""
    if compact(text) not in _TRAIN | _TEST:
        raise ValueError("is not a split. Write train or test.")
    return compact(text) in _TEST


def _contradictions(table: Sheet, members: list[Member]) -> list[str]:
    """Return a message for each repeated ID, and each patient on both sides of the split."""
    errors = []
    cases: dict[str, Member] = {}
    patients: dict[str, Member] = {}
    for member in members:
        if (twin := cases.setdefault(member.id.casefold(), member)) is not member:
            errors.append(
                f"{table.path.name}, rows {twin.row} and {member.row} have the same ID. Give each "
                'case its own, and name the patient in a column "patient".'
            )
        elif bool((first := patients.setdefault(member.patient, member)).held_out) != bool(
            member.held_out
        ):
            errors.append(
                f"{table.path.name}, rows {first.row} and {member.row} put one patient on both "
                "sides of the split. Move them to one side."
            )
    return errors
