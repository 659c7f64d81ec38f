"""Empties one destination's share of the outbox, with back-off."""

import time
from collections import Counter as Tally

from prometheus_client import Counter

from dicom_node.config.model import Config
from dicom_node.deliver.dimse import Dimse
from dicom_node.deliver.stow import Stow
from dicom_node.ledger import events, outbox, revisions
from dicom_node.ledger.database import Ledger, Row
from dicom_node.ledger.outbox import Sent
from dicom_node.network.answer import Answer, Unreachable, Verdict
from dicom_node.runtime import logs
from dicom_node.runtime.loop import Loop

_BATCH = 32
_REFUSALS = 3  # Some archives answer a passing fault with a final status.

_answers = Counter("dicom_node_deliveries", "Tries to send an object", ["destination", "state"])


def connector(config: Config, name: str) -> Dimse | Stow:
    destination = config.destinations[name]
    return (Stow if destination.url else Dimse)(config, destination)


class Courier:
    def __init__(self, ledger: Ledger, config: Config, name: str) -> None:
        self._ledger, self._delivery, self._name = ledger, config.delivery, name
        self._connector = connector(config, name)
        self._was_unreachable = True  # So that the first success hurries what a restart left.
        self._answered: list[tuple[Row, Answer]] = []  # Until the ledger has them
        self.loop = Loop(f"courier {name}", self._step)
        outbox.hurry(ledger, name)

    def _step(self) -> bool:
        self._settle()  # If the disk is full, nothing is sent again meanwhile.
        entries = outbox.due(self._ledger, self._name, _BATCH)
        if self._was_unreachable:  # A new revision must not overtake one with a longer back-off.
            entries = outbox.with_earlier(self._ledger, self._name, entries)
        if not (entries := list(filter(self._is_kept, entries))):
            return False
        answered = self._answered
        try:
            answers = self._connector.send(
                {entry["sop_class_uid"] for entry in entries},
                (revisions.read(self._ledger, entry) for entry in entries),
            )
            for place, answer in enumerate(answers):
                answered.append((entries[place], answer))
        except Unreachable as error:
            logs.warning("destination unreachable", destination=self._name, cause=str(error))
            answered += [
                (entry, Answer(Verdict.LATER, str(error))) for entry in entries[len(answered) :]
            ]
            self._was_unreachable = True
        except Exception as error:  # One damaged object must not hold up those behind it.
            logs.fault("sending failed", destination=self._name)
            answer = Answer(Verdict.LATER, f"an internal error ({type(error).__name__})")
            answered += [(entry, answer) for entry in entries[len(answered) :][:1]]
        else:
            if self._was_unreachable:
                outbox.hurry(self._ledger, self._name)
            self._was_unreachable = False
        self._settle()
        return not self._was_unreachable

    def _is_kept(self, entry: Row) -> bool:
        """A file lost from the disk must not hold up the objects behind it."""
        if is_kept := (self._ledger.data_dir / revisions.FOLDER / entry["file"]).exists():
            return is_kept
        self._ledger.update("outbox", entry["id"], state=Sent.REFUSED, detail="its file is gone")
        return False

    def _settle(self) -> None:
        if not self._answered:
            return
        ended: Tally[tuple[int, Sent]] = Tally()
        with self._ledger.transaction():
            for entry, answer in self._answered:
                refusals = entry["refusals"] + (answer.verdict is Verdict.REFUSED)
                state = Sent.REFUSED if refusals >= _REFUSALS else Sent.PENDING
                state = Sent.STORED if answer.verdict is Verdict.STORED else state
                is_withdrawn = outbox.state_of(self._ledger, entry["id"]) == Sent.WITHDRAWN
                if is_withdrawn and state is not Sent.STORED:
                    continue
                pause_s = self._delivery.first_retry_s * 2 ** min(entry["tries"], 30)
                self._ledger.update(
                    "outbox",
                    entry["id"],
                    state=state,
                    tries=entry["tries"] + 1,
                    refusals=refusals,
                    due_at=time.time() + min(pause_s, self._delivery.longest_retry_s),
                    detail=answer.detail,
                )
                _answers.labels(self._name, state).inc()
                if state is not Sent.PENDING:
                    ended[entry["study_id"], state] += 1
            for (study_id, state), count in ended.items():
                events.record(self._ledger, study_id, state, f"{count} objects", self._name)
                log = logs.info if state is Sent.STORED else logs.warning
                log(f"objects {state}", study=study_id, destination=self._name, objects=count)
        self._answered = []
