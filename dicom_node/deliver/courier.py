"""Sends one destination what the outbox owes it, and waits longer after each failed try."""

import time
from collections import Counter as Tally

from prometheus_client import Counter

from dicom_node.config.model import Config
from dicom_node.deliver.dimse import Dimse
from dicom_node.deliver.stow import Stow
from dicom_node.ledger import events, outbox, revisions
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.outbox import DeliveryState, OutboxEntry
from dicom_node.network.answer import Answer, Unreachable, Verdict
from dicom_node.runtime import logs
from dicom_node.runtime.loop import Loop

_OBJECTS_PER_SEND = 32
_MOST_REFUSALS = 3  # Some archives answer a passing fault with a final status.

_answers = Counter("dicom_node_deliveries", "Tries to send an object", ["destination", "state"])


def connector(config: Config, name: str) -> Dimse | Stow:
    """Return what sends to the named destination: by STOW-RS if it has a URL, else by C-STORE."""
    destination = config.destinations[name]
    return (Stow if destination.url else Dimse)(config, destination)


class Courier:
    """The thread that delivers result objects to one destination."""

    def __init__(self, ledger: Ledger, config: Config, name: str) -> None:
        self._ledger, self._delivery, self._name = ledger, config.delivery, name
        self._connector = connector(config, name)
        self._was_unreachable = True  # So the first success ends any back-off from before.
        self._answered: list[tuple[OutboxEntry, Answer]] = []  # Not yet in the ledger
        self.loop = Loop(f"courier {name}", self._step)
        outbox.end_back_off(ledger, name)

    def interrupt(self) -> None:
        """Stop waiting for the destination. What it has not answered stays pending."""
        self._connector.interrupt()

    def _step(self) -> bool:
        """Send one batch of due objects, and tell whether to go on at once."""
        self._record_answers()  # While a full disk makes this raise, nothing is sent twice.
        entries = outbox.due(self._ledger, self._name, _OBJECTS_PER_SEND)
        if self._was_unreachable:  # A new revision must not overtake one with a longer back-off.
            entries = outbox.pending_of_studies(
                self._ledger, self._name, (entry.study_id for entry in entries)
            )
        if not (entries := [entry for entry in entries if not self._refuse_if_lost(entry)]):
            return False
        answered = self._answered
        try:
            answers = self._connector.send(
                {entry.sop_class_uid for entry in entries},
                (self._read(entry) for entry in entries),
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
                outbox.end_back_off(self._ledger, self._name)
            self._was_unreachable = False
        self._record_answers()
        return not self._was_unreachable

    def _refuse_if_lost(self, entry: OutboxEntry) -> bool:
        """Mark an object as refused if its file is gone from the disk, and tell whether it is."""
        if entry.file and revisions.file_path(self._ledger, entry.file).exists():
            return False
        outbox.update(
            self._ledger, entry.id, state=DeliveryState.REFUSED, detail="its file is gone"
        )
        return True

    def _read(self, entry: OutboxEntry) -> bytes:
        assert entry.file
        return revisions.read_bytes(self._ledger, entry.file, entry.start, entry.size)

    def _record_answers(self) -> None:
        """Write the destination's answers to the outbox, the timelines, the log and the metrics."""
        if not self._answered:
            return
        ended: Tally[tuple[int, DeliveryState]] = Tally()
        with self._ledger.transaction():
            for entry, answer in self._answered:
                refusals = entry.refusals + (answer.verdict is Verdict.REFUSED)
                state = (
                    DeliveryState.REFUSED if refusals >= _MOST_REFUSALS else DeliveryState.PENDING
                )
                state = DeliveryState.STORED if answer.verdict is Verdict.STORED else state
                is_withdrawn = outbox.state_of(self._ledger, entry.id) == DeliveryState.WITHDRAWN
                if is_withdrawn and state is not DeliveryState.STORED:
                    continue
                pause_s = self._delivery.first_retry_s * 2 ** min(entry.tries, 30)
                pause_s = min(pause_s, self._delivery.longest_retry_s)
                outbox.update(
                    self._ledger,
                    entry.id,
                    state=state,
                    tries=entry.tries + 1,
                    refusals=refusals,
                    due_at=time.time() + max(pause_s, answer.retry_after_s or 0),
                    detail=answer.detail,
                )
                _answers.labels(self._name, state).inc()
                if state is not DeliveryState.PENDING:
                    ended[entry.study_id, state] += 1
            for (study_id, state), count in ended.items():
                events.record(self._ledger, study_id, state, f"{count} objects", self._name)
                log = logs.info if state is DeliveryState.STORED else logs.warning
                log(f"objects {state}", study=study_id, destination=self._name, objects=count)
        self._answered = []
