"""Listens for associations, and decides who may have one."""

import socket
import threading
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from prometheus_client import Counter
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import AssociationServer

from dicom_node.config.model import Config
from dicom_node.network import contexts, tls
from dicom_node.network.commitment import OnReport, answer_report, reporting_context
from dicom_node.network.entity import application_entity
from dicom_node.network.intake import Intake, Notify
from dicom_node.network.transport import Acceptor
from dicom_node.runtime import logs
from dicom_node.spool.segments import Label, Spool
from inference.errors import InputError
from inference.routing import request_for_title

# Result, source and reason of an A-ASSOCIATE-RJ (PS3.8 9.3.4)
_UNKNOWN_CALLING, _UNKNOWN_CALLED, _TOO_MANY = (1, 1, 3), (1, 1, 7), (2, 3, 2)
_MOST_SILENT_CONNECTIONS = 256
_STOPPING_ROUND_S = 1

_rejections = Counter("dicom_node_rejections", "Connections and associations turned away")


class _Server(AssociationServer):
    """pynetdicom's server, of which only the listening socket and the settings are used."""

    request_queue_size = socket.SOMAXCONN

    def service_actions(self) -> None:
        """Do nothing. pynetdicom would collect all garbage here after every sixty connections."""


class Receiver:
    """The storage SCP. It serves each connection in a thread, and spools what senders send."""

    def __init__(
        self, config: Config, spool: Spool, notify: Notify, on_report: OnReport | None = None
    ) -> None:
        """With `on_report`, it also takes archives' storage commitment reports."""
        self._on_report = on_report
        self._config, self._spool, self._notify = config, spool, notify
        self._tls = tls.server_context(config.tls) if config.node.tls and config.tls else None
        self._lock = threading.Condition()
        self._silent: dict[socket.socket, None] = {}  # Not yet associated, oldest first
        self._acceptors: set[Acceptor] = set()
        self._associations = threading.Semaphore(config.limits.connections)
        self._stopping = False
        entity = application_entity(config.node.ae_title, config.limits.silence_s)
        entity.maximum_associations = 2**30  # `_associations` enforces the limit instead.
        try:
            self._server = entity.make_server(
                (str(config.node.host), config.node.port),
                contexts=[build_context(Verification)],
                server_class=_Server,
            )
        except OSError as error:
            raise InputError(
                f"Cannot listen on {config.node.host}:{config.node.port}: {error.strerror}. "
                "Change node.host or node.port, or stop what holds the port."
            ) from None

    def start(self) -> None:
        """Begin to accept connections, in the background."""
        threading.Thread(target=self._listen, name="listener", daemon=True).start()

    def stop(self) -> None:
        """Stop listening, and end every association once it has answered what arrived whole."""
        with self._lock:
            self._stopping = True
            self._server.server_close()
            for connection in self._silent:
                _hang_up(connection)
            # A sender that keeps streaming, or reads no answer, is cut off in the second round.
            for how in (socket.SHUT_RD, socket.SHUT_RDWR):
                for acceptor in self._acceptors:
                    acceptor.interrupt(how)
                self._lock.wait_for(lambda: not self._acceptors, _STOPPING_ROUND_S)

    def _listen(self) -> None:
        """Accept connections until stopped, and give each allowed one a thread of its own."""
        while not self._stopping:
            try:
                connection, peer = self._server.get_request()
            except TimeoutError:
                continue
            except OSError:
                threading.Event().wait(0.05)  # We are stopping, or out of file descriptors.
                continue
            if not self._is_allowed_address(_address_of(peer)):
                _log_rejection(peer, "the address is in no [senders] table")
                connection.close()
                continue
            with self._lock:
                if len(self._silent) >= _MOST_SILENT_CONNECTIONS:
                    oldest = next(iter(self._silent))
                    del self._silent[oldest]
                    _hang_up(oldest)
                self._silent[connection] = None
            threading.Thread(
                target=self._serve_connection, args=(connection, peer), daemon=True
            ).start()

    def _is_allowed_address(self, address: IPv4Address | IPv6Address) -> bool:
        """Tell whether an address is this machine's, or is in some [senders] table."""
        senders = self._config.senders.values()
        return address.is_loopback or any(address in sender.address for sender in senders)

    def _serve_connection(self, plain: socket.socket, peer: Any) -> None:
        """Wait for a connection's first byte, shake hands if TLS is on, and serve it to its end."""
        try:
            plain.settimeout(self._config.limits.silence_s)
            if plain.recv(1, socket.MSG_PEEK):  # A health check sends nothing, and takes no slot.
                with self._with_tls(plain.dup()) as connection:
                    self._serve_association(Acceptor(self._server, connection, peer), plain, peer)
        except OSError as error:
            if cause := getattr(error, "reason", None):
                _log_rejection(peer, f"TLS failed: {cause}")
        except Exception:
            logs.fault("association failed", address=peer[0])
        finally:
            with self._lock:
                self._silent.pop(plain, None)
            plain.close()

    def _with_tls(self, connection: socket.socket) -> socket.socket:
        """Shake hands and return the encrypted connection, or the plain one if TLS is off."""
        return self._tls.wrap_socket(connection, server_side=True) if self._tls else connection

    def _serve_association(self, acceptor: Acceptor, plain: socket.socket, peer: Any) -> None:
        """Run one association, and free its slot and its segments however it ends."""
        intakes: list[Intake] = []

        def on_request(event: evt.Event) -> None:
            with self._lock:
                self._silent.pop(plain, None)
            if label := self._accept_or_reject(event.assoc, peer):
                intakes.append(Intake(self._config, self._spool, self._notify, label))

        acceptor.association.bind(evt.EVT_REQUESTED, on_request)
        if self._on_report:
            acceptor.association.bind(evt.EVT_N_EVENT_REPORT, answer_report, [self._on_report])
        with self._lock:
            if self._stopping:
                return
            self._acceptors.add(acceptor)
        try:
            acceptor.run(lambda request: intakes[0].store(request))
        finally:
            for intake in intakes:
                intake.close()
                self._associations.release()
            with self._lock:
                self._acceptors.discard(acceptor)
                self._lock.notify_all()
        if acceptor.problem:
            logs.warning("connection broke", address=peer[0], cause=acceptor.problem)

    def _accept_or_reject(self, association: Association, peer: Any) -> Label | None:
        """Take a slot for a requested association and return its label, or reject it."""
        request: Any = association.requestor.primitive
        calling, called = request.calling_ae_title.strip(), request.called_ae_title.strip()
        address = _address_of(peer)
        senders = [s for s in self._config.senders.values() if s.matches(calling, address)]
        if self._config.senders and not senders:
            answer, cause = _UNKNOWN_CALLING, "no [senders] table has this title and address"
        elif called.upper() != self._config.node.ae_title.upper() and not request_for_title(called):
            answer, cause = _UNKNOWN_CALLED, "the called title is not node.ae_title or a route's"
        else:
            proposed = request.presentation_context_definition_list
            reporting = [reporting_context()] if self._on_report else []
            association.acceptor.supported_contexts = contexts.supported(proposed) + reporting
            if self._associations.acquire(blocking=False):
                return Label(
                    0, calling, called, str(address), senders[0].tracer if senders else None
                )
            answer, cause = _TOO_MANY, "limits.connections is reached"
        _log_rejection(peer, cause, calling_ae=calling, called_ae=called)
        association.acse.send_reject(*answer)
        association.kill()
        return None


def _address_of(peer: Any) -> IPv4Address | IPv6Address:
    """Return a peer's IP address, as IPv4 if it was mapped into IPv6."""
    address = ip_address(peer[0])
    return getattr(address, "ipv4_mapped", None) or address


def _log_rejection(peer: Any, cause: str, **titles: str) -> None:
    _rejections.inc()
    logs.warning("association rejected", address=peer[0], cause=cause, **titles)


def _hang_up(connection: socket.socket) -> None:
    """End a connection, which wakes the thread that is waiting on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
