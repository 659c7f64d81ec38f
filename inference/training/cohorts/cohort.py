"""A cohort file: a row for each case, with its images or its features, and its outcome."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from inference.case import Clinical
from inference.cells import fold, is_blank, is_number, parse_count, parse_number, yes_or_no
from inference.clinical import ACCESSION, STUDY_UID, clinical_columns, clinical_of, identifier
from inference.errors import InputError
from inference.tables import Row, Table, Value, read_table
from inference.training.cohorts.outcome import FollowUp, Labels, NoOutcome, TimeToEvent

IMAGES = ("pet", "ct", "t1", "t1c", "t2", "t2fs", "dwi", "adc", "other")
"""Columns that name a NIfTI or NRRD file; they are the keys of `Case.volumes`."""

MAX_CASES = 10_000

_PATIENT = ("patient", "patient id", "subject", "subject id", "mrn")
_HEADINGS: Mapping[str, tuple[str, ...]] = {
    "id": ("id", "case", "case id", *_PATIENT, *ACCESSION, *STUDY_UID),
    "patient": _PATIENT,
    "label": ("label", "outcome", "target", "class", "diagnosis"),
    "dicom": ("dicom", "dicom folder", "dicom path", "folder", "path", "study folder"),
    "mask": ("mask", "masks", "contour", "contours"),
    "reference_mask": ("reference mask", "reference masks"),
    "second_mask": ("second mask", "second masks", "second reader mask"),
    "tracer": ("tracer",),
    "site": ("site", "centre", "center", "hospital", "institution", "trial"),
    "split": ("split", "set"),
    "ipi": ("ipi", "ipi score"),
    "accession": ACCESSION,
    "study_uid": STUDY_UID,
    **{name: (name,) for name in IMAGES},
}
_FILES = ("dicom", "mask", "reference_mask", "second_mask", *IMAGES)
_CALL = re.compile(r"(reader|sign)(?![a-z])", re.IGNORECASE)
_TRAIN = {"train", "training", "development", "dev"}
_TEST = {"test", "testing", "validation", "val", "holdout", "heldout", "internal", "external"}
_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class Member:
    """One case."""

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
    ipi: int | None = None  # As the file gives it
    progression: TimeToEvent | None = None
    survival: TimeToEvent | None = None
    site: str = ""
    held_out: bool | None = None  # None where the file has no split
    calls: Mapping[str, float] = field(default_factory=dict)  # Readers and signs, by heading
    accession: str = ""
    study_uid: str = ""


@dataclass(frozen=True)
class Exclusion:
    row: int
    id: str
    reason: str


@dataclass(frozen=True)
class Cohort:
    table: Table
    members: tuple[Member, ...]
    excluded: tuple[Exclusion, ...]
    roles: Mapping[str, str]  # The heading of each column that we know, by our name for it

    @property
    def has_images(self) -> bool:
        return any(member.dicom or member.images for member in self.members)

    def annotations(self) -> dict[int, dict[str, Value]]:
        """By row number, the cells that a feature table takes over: all but the file names."""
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
    route: str = "",
    id_column: str | None = None,
    label_column: str | None = None,
    positive: str | None = None,
    need_labels: bool = True,
) -> Cohort:
    """Read a cohort file or a feature table. Paths in it start at its own folder.

    A case with no ID or outcome is excluded. A value that can't be understood is an error.
    """
    chosen = {role: name for role, name in (("id", id_column), ("label", label_column)) if name}
    known = [name for names in _HEADINGS.values() for name in names]
    table = read_table(path, [*chosen.values(), *known])
    if len(table.rows) > MAX_CASES:
        raise InputError(f"{path.name} has more than {MAX_CASES:,} cases. Take a sample of them.")
    reader = _Reader(table, route, chosen, positive, need_labels)
    members, excluded, errors = [], [], []
    for row in table.rows:
        try:
            members.append(reader.member(row))
        except NoOutcome as reason:
            excluded.append(Exclusion(row.number, row[reader.roles["id"]], str(reason)))
        except InputError as error:
            errors.append(str(error))
    errors += _contradictions(table, members)
    if errors:
        more = [f"And {len(errors) - _ERRORS_SHOWN} more."] if len(errors) > _ERRORS_SHOWN else []
        raise InputError("\n".join(errors[:_ERRORS_SHOWN] + more))
    if not members:
        why = f" Row {excluded[0].row}: {excluded[0].reason}." if excluded else ""
        raise InputError(f"{path.name} has no case that can be used.{why}")
    return Cohort(table, tuple(members), tuple(excluded), reader.roles)


class _Reader:
    def __init__(
        self,
        table: Table,
        route: str,
        chosen: Mapping[str, str],
        positive: str | None,
        need_labels: bool,
    ) -> None:
        self.folder = table.path.resolve().parent
        self.need_labels = need_labels
        self.follow_up = FollowUp(table)
        self.roles = _roles(table, chosen)
        # Other routes' tables may stage other diseases in other ways.
        self.clinical = clinical_columns(table) if route in ("", "fdg", "lymphoma") else {}
        self.labels = Labels.of(table, self.roles.get("label"), route, positive)
        self.calls = [
            column
            for column in table.columns
            if _CALL.match(column)
            and column not in self.roles.values()
            # A column "reader" may hold names.
            and any(self._is_call(row[column]) for row in table.rows if not row.fault)
        ]
        self.with_plus = {
            column
            for column in (*self.calls, self.roles.get("label"))
            if any(row[column] == "+" for row in table.rows if not row.fault)
        }
        # "Progressed" alone, beside its time, may have come after more than two years.
        self.from_follow_up = bool(self.follow_up.progressed and self.follow_up.times) and (
            self.roles.get("label") in (None, self.follow_up.progressed)
            and route in ("", "lymphoma")
        )
        if need_labels and "label" not in self.roles and not self.from_follow_up:
            raise InputError(
                f"{table.path.name} has no outcome. Name its column with --label, or for "
                'lymphoma give the columns "progressed" and "progression_months".'
            )

    def member(self, row: Row) -> Member:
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
            label=self._label(row) if self.need_labels else None,
            dicom=self._path(text("dicom")) if text("dicom") else None,
            images={name: self._path(text(name)) for name in IMAGES if _is_file_name(text(name))},
            masks=paths("mask"),
            reference_masks=paths("reference_mask"),
            second_masks=paths("second_mask"),
            tracer=fold(text("tracer")) or None,
            clinical=clinical_of(row, self.clinical),
            ipi=row.parse(self.roles.get("ipi"), lambda cell: parse_count(cell, 5)),
            progression=self.follow_up.progression(row),
            survival=self.follow_up.survival(row),
            site=text("site"),
            held_out=row.parse(self.roles.get("split"), _held_out),
            calls=self._calls(row) if self.need_labels else {},
            accession=text("accession"),
            study_uid=text("study_uid"),
        )

    def _path(self, name: str) -> Path:
        return self.folder / name.replace("\\", "/")

    def _label(self, row: Row) -> int:
        if self.from_follow_up:
            return self.follow_up.progressed_in_two_years(row)
        if self._is_minus(row, self.roles["label"]):
            return 0
        label = row.parse(self.roles["label"], self.labels.parse)
        if label is None:
            raise NoOutcome("no label")
        return label

    def _is_call(self, text: str) -> bool:
        return is_number(text) or yes_or_no(text) is not None or self.labels.get(text) is not None

    def _is_minus(self, row: Row, column: str) -> bool:
        """A dash is a blank, except in a column of plus signs."""
        return column in self.with_plus and row[column] in ("-", "–", "−")

    def _calls(self, row: Row) -> dict[str, float]:
        """A class, yes or no, or a score that rises with the positive class."""

        def call(column: str) -> float | None:
            if self._is_minus(row, column):
                return 0
            if re.search(r"\d", row[column]) and self.labels.takes_yes_no:
                return row.value(column)
            named = self.labels.get(row[column])
            return row.parse(column, _flag_or_score) if named is None else named

        return {
            column: float(score) for column in self.calls if (score := call(column)) is not None
        }


def _flag_or_score(text: str) -> float:
    flag = yes_or_no(text)
    return parse_number(text) if flag is None else flag


def _roles(table: Table, chosen: Mapping[str, str]) -> dict[str, str]:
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
    """A column such as "ADC" or "CT" may as well hold a measurement or a yes."""
    return bool(re.search(r"\.[A-Za-z]{2,4}$|[/\\]", text))


def _held_out(text: str) -> bool:
    if fold(text) not in _TRAIN | _TEST:
        raise ValueError("is not a split. Write train or test.")
    return fold(text) in _TEST


def _contradictions(table: Table, members: list[Member]) -> list[str]:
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
