"""One patient's part of a study, and one route's turn at it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from inference.dicom.header import Header
from inference.dicom.series import Series, SeriesKind
from inference.pipeline import Route
from inference.routing.completion import Progress, idle_time_s, progress
from inference.routing.decision import Action, ArrivalTiming, Decision
from inference.routing.manifest import ContourObject, Manifest
from inference.routing.requests import Requests
from inference.routing.settings import RoutingSettings

_DAY_S = 86_400


class Patient(NamedTuple):
    id: str
    issuer: str

    @classmethod
    def of(cls, header: Header) -> Patient:
        # Some anonymisers empty the ID, and leave a pseudonym as the name.
        return cls(header.patient_id or header.patient_name, header.issuer)


@dataclass(frozen=True)
class PatientStudy:
    patient: Patient
    series: Sequence[Series]
    requests: Requests
    settings: RoutingSettings
    timing: ArrivalTiming | None

    def images(self, modality: str) -> list[Series]:
        return [
            one for one in self.series if one.kind is SeriesKind.IMAGE and one.modality == modality
        ]

    @cached_property
    def series_uids(self) -> frozenset[str]:
        return frozenset(one.uid for one in self.series)

    @cached_property
    def contours(self) -> list[Header]:
        """The objects that hold a lesion, oldest first."""
        dated = [
            (header.contour.created, header)
            for one in self.series
            for header in one.headers
            if header.contour and header.contour.has_lesion(self.settings.lesion_names)
        ]
        return [header for _, header in sorted(dated, key=itemgetter(0))]

    def progress(self, series: Series) -> Progress:
        return progress(series, self.settings, self.timing)

    def wait_in_silence(self, route: str | None, lack: str, uids: tuple[str, ...]) -> Decision:
        """Wait for what may take days, and then give up without a word to the PACS."""
        left_s = self.settings.contour_days * _DAY_S - idle_time_s(uids, self.timing)
        if left_s > 0:
            return Decision(Action.WAIT, route, f"Waits for {lack}.", uids, wait_s=left_s)
        days = self.settings.contour_days
        reason = f"Waited {days:g} days for {lack}." if self.timing else f"Lacks {lack}."
        return Decision(Action.IGNORE, None, reason, uids)


@dataclass(frozen=True)
class Turn:
    study: PatientStudy
    route: Route
    slot: str
    requested: bool

    def run(
        self,
        volumes: Mapping[str, Series],
        contours: Sequence[Header],
        reason: str,
        notes: Iterable[str],
        tracer: str | None = None,
    ) -> Decision:
        """The first of `volumes` gives the results their identity."""
        patient, sent_to_title = self.study.patient, self.study.requests.contours
        manifest = Manifest(
            self.route.name,
            next(iter(volumes.values())).header.sop_uid,
            {
                key: tuple(h.sop_uid for h in one.headers if Patient.of(h) == patient)
                for key, one in volumes.items()
            },
            tuple(ContourObject(one.sop_uid, one.sop_uid in sent_to_title) for one in contours),
            tracer,
            self.requested,
            tuple(notes),
        )
        uids = series_uids(volumes.values(), contours)
        return Decision(Action.RUN, self.route.name, reason, uids, self.slot, manifest)

    def wait(self, reason: str, wait_s: float | None, uids: tuple[str, ...]) -> Decision:
        return Decision(Action.WAIT, self.route.name, reason, uids, self.slot, wait_s=wait_s)

    def decline(self, reason: str, identity: Series, uids: tuple[str, ...]) -> Decision:
        manifest = Manifest(self.route.name, identity.header.sop_uid, requested=self.requested)
        return Decision(Action.DECLINE, self.route.name, reason, uids, self.slot, manifest)

    def hold(self, series: Series, uids: tuple[str, ...]) -> Decision:
        """Wait for a series that is not ready, or decline once it has had its time."""
        state = self.study.progress(series)
        if state.is_arriving:
            return self.wait(state.reason, state.wait_s, uids)
        return replace(self.decline(state.reason, series, uids), is_incomplete=True)

    def lack(self, what: str, cure: str, uids: tuple[str, ...]) -> Decision:
        """Wait for an input. Only a route that was asked for is answered when time is up."""
        study, timing = self.study, self.study.timing
        if not self.requested:
            return study.wait_in_silence(self.route.name, what, uids)
        waited_s = idle_time_s(study.series_uids, timing)
        if timing and timing.request_age_s is not None:
            waited_s = min(waited_s, timing.request_age_s)
        if waited_s < study.settings.request_s:
            return self.wait(f"Waits for {what}.", study.settings.request_s - waited_s, uids)
        identity = min(study.series, key=lambda one: (one.header.is_ours, not one.header.is_image))
        return self.decline(f"The route {self.route.name} lacks {what}. {cure}", identity, uids)


def ignore(series: Series, reason: str) -> Decision:
    return Decision(Action.IGNORE, None, reason, (series.uid,))


def frame_of(series: Series) -> str:
    """A series that names no frame of reference shares one with no other."""
    return series.header.frame_of_reference_uid or series.uid


def series_uids(series: Iterable[Series], contours: Iterable[Header] = ()) -> tuple[str, ...]:
    uids = [one.uid for one in series] + [one.series_uid for one in contours]
    return tuple(dict.fromkeys(uids))


def slot_name(base: str, *parts: str) -> str:
    """The parts enter as a hash, since a slot's name may reach a log."""
    return f"{base}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
