"""A small PACS on loopback: it sends studies, and keeps what it is sent."""

import socket
import threading
from collections.abc import Callable, Iterable, Sequence

from pydicom import Dataset
from pynetdicom import AE, AllStoragePresentationContexts, build_context, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from dicom_node.network.transport import tune_requestor

HOST, TITLE = "127.0.0.1", "PACS"


def free_port() -> int:
    """Return a TCP port on loopback that nothing is listening on at the moment."""
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Pacs:
    """A storage SCP that keeps what it gets in `received`. It listens until its `with` ends."""

    def __init__(self, port: int = 0, sop_classes: Iterable[str] | None = None) -> None:
        self.received: list[Dataset] = []
        self._changed = threading.Condition()
        stored = AllStoragePresentationContexts
        contexts = stored if sop_classes is None else [build_context(uid) for uid in sop_classes]
        server = AE(TITLE).start_server(
            (HOST, port),
            block=False,
            contexts=[build_context(Verification), *contexts],
            evt_handlers=[(evt.EVT_C_STORE, self._on_store)],
        )
        assert server
        self._entity = server.ae
        self.port: int = server.server_address[1]

    def __enter__(self) -> "Pacs":
        return self

    def __exit__(self, *_: object) -> None:
        self._entity.shutdown()

    def _on_store(self, event: evt.Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        return self.store(dataset)

    def store(self, dataset: Dataset) -> int:
        """Keep one object and return the C-STORE status. Tests override this to refuse objects."""
        with self._changed:
            self.received.append(dataset)
            self._changed.notify_all()
        return 0

    def wait_for(self, condition: Callable[[list[Dataset]], object], timeout_s: float) -> bool:
        """Wait until `condition` holds for the received objects. Return False on a timeout."""
        with self._changed:
            return bool(self._changed.wait_for(lambda: condition(self.received), timeout_s))


def send(
    datasets: Sequence[Dataset],
    port: int,
    called: str,
    calling: str = TITLE,
    on_stored: Callable[[Dataset], object] = id,
) -> list[int]:
    """Send the data sets over one association, and return the status of each C-STORE.

    Raises `ConnectionError` if there is no association, or if it breaks.
    """
    kinds = {(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID) for dataset in datasets}
    contexts = [build_context(*kind) for kind in kinds]
    association = AE(calling).associate(
        HOST, port, contexts, called, evt_handlers=tune_requestor(60)
    )
    statuses = []
    try:
        for dataset in datasets:
            statuses.append(association.send_c_store(dataset).Status)
            if statuses[-1] == 0:
                on_stored(dataset)
    except (RuntimeError, AttributeError):
        raise ConnectionError(f"{called} on port {port} did not take the study") from None
    finally:
        association.release()
    return statuses
