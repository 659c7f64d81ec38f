"""A destination reached by DICOMweb STOW-RS (PS3.18 10.5)."""

import secrets
import ssl
from collections.abc import Iterable, Iterator
from typing import Any

import httpx

from dicom_node.config.model import Config
from dicom_node.config.tables import Destination
from dicom_node.deliver.stow_response import Response, answer_to_store, require_search_result
from dicom_node.network import tls
from dicom_node.network.answer import Answer, Unanswered, Unreachable
from dicom_node.network.interruption import Interruptible

_MOST_RESPONSE_BYTES = 2**20  # The report on one object takes about a kilobyte.


class Stow(Interruptible):
    """Posts objects to one DICOMweb destination."""

    def __init__(self, config: Config, destination: Destination) -> None:
        super().__init__()
        self._destination = destination
        self._url = f"{str(destination.url).rstrip('/').removesuffix('/studies')}/studies"
        self._tls = (
            tls.client_context(config.tls)
            if config.tls
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self._tls.load_default_certs()

    def check(self) -> None:
        """Search for a study that cannot exist. Raises `Unreachable` unless DICOMweb answers."""
        with self._client() as client:
            require_search_result(self._ask(client, "GET", params={"StudyInstanceUID": "2.25.0"}))

    def send(self, sop_classes: Iterable[str], objects: Iterable[bytes]) -> Iterator[Answer]:
        """Post each object in a request of its own, and yield its answer."""
        with self._client() as client:
            for data in objects:
                yield answer_to_store(self._post(client, data))

    def _client(self) -> httpx.Client:
        """Make an HTTP client. The authorization is read each time, so that it can be renewed."""
        headers = {"Accept": "application/dicom+json"}
        try:
            if file := self._destination.authorization_file:
                headers["Authorization"] = file.read_text("utf-8-sig").strip()
            return httpx.Client(
                verify=self._tls,
                headers=headers,
                timeout=self._destination.timeout_s,
                trust_env=False,  # A proxy in the environment must not see patients' data.
            )
        except (OSError, UnicodeError):
            raise Unreachable("authorization_file cannot be read as a header's value") from None

    def _post(self, client: httpx.Client, data: bytes) -> Response:
        """Post one DICOM file as the only part of a multipart request."""
        boundary = secrets.token_hex(16)
        opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n"
        kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
        body = opening.encode() + data + f"\r\n--{boundary}--\r\n".encode()
        return self._ask(client, "POST", content=body, headers={"Content-Type": kind})

    def _ask(self, client: httpx.Client, method: str, **request: Any) -> Response:
        """Make one request of the studies resource. Raises `Unreachable` if no response comes."""

        def exchange() -> Response:
            with client.stream(method, self._url, **request) as response:
                body = next(response.iter_bytes(_MOST_RESPONSE_BYTES), b"")
                return Response(response.status_code, response.headers, body)

        try:
            return self._call(exchange)
        except httpx.HTTPError as error:
            cure = "check url, the firewall and the certificates"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                cure = "its certificate must name this host, and its authority be in tls.trusted"
            is_unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            failure = Unreachable if is_unsent else Unanswered
            raise failure(f"no answer ({type(error).__name__}); {cure}") from None
