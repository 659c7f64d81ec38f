"""A destination reached by DICOMweb STOW-RS (PS3.18 10.5)."""

import secrets
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import httpx

from dicom_node.config.model import Config
from dicom_node.config.tables import Destination
from dicom_node.network import tls
from dicom_node.network.answer import Answer, Unreachable, Verdict, from_status

_STORED, _FAILED, _FAILURE_REASON = "00081199", "00081198", "00081197"
_ABOUT_THE_OBJECT = (400, 409, 413, 415)


class Stow:
    """Posts objects to one DICOMweb destination."""

    def __init__(self, config: Config, destination: Destination) -> None:
        self._destination = destination
        self._url = f"{str(destination.url).rstrip('/').removesuffix('/studies')}/studies"
        self._tls = (
            tls.client_context(config.tls)
            if config.tls
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self._tls.load_default_certs()

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        """Provide an HTTP client, and turn its failures into `Unreachable`."""
        headers = {"Accept": "application/dicom+json"}
        try:
            if file := self._destination.authorization_file:
                headers["Authorization"] = file.read_text("utf-8-sig").strip()
            # A proxy in the environment must not see patients' data.
            with httpx.Client(
                verify=self._tls,
                headers=headers,
                timeout=self._destination.timeout_s,
                trust_env=False,
            ) as client:
                yield client
        except (OSError, UnicodeError):
            raise Unreachable("authorization_file cannot be read as a header's value") from None
        except httpx.HTTPError as error:
            raise Unreachable(
                f"no answer ({type(error).__name__}); check url, the firewall and the certificates"
            ) from None

    def check(self) -> None:
        """Ask the server a harmless question. Raises `Unreachable` unless it answers."""
        with self._client() as client:
            # A search that matches nothing. A server that only stores answers 405.
            response = client.get(self._url, params={"StudyInstanceUID": "2.25.0"})
            if not response.is_success and response.status_code != 405:
                raise _unreachable(response)

    def send(self, sop_classes: Iterable[str], objects: Iterable[bytes]) -> Iterator[Answer]:
        """Post each object in a request of its own, and yield its answer."""
        with self._client() as client:
            for data in objects:
                boundary = secrets.token_hex(16)
                opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n"
                kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
                body = opening.encode() + data + f"\r\n--{boundary}--\r\n".encode()
                yield _answer(client.post(self._url, content=body, headers={"Content-Type": kind}))


def _answer(response: httpx.Response) -> Answer:
    """Turn the response to one posted object into an answer."""
    code = response.status_code
    if not response.is_success and code not in _ABOUT_THE_OBJECT and code < 500:
        raise _unreachable(response)
    try:
        report = dict(response.json())
        if failures := report.get(_FAILED, {}).get("Value"):
            return from_status(int(failures[0][_FAILURE_REASON]["Value"][0]))
        is_listed = bool(report.get(_STORED, {}).get("Value"))
    except (ValueError, TypeError, LookupError, AttributeError):
        is_listed = False
    # A gateway's login page also comes with 200.
    is_dicomweb = is_listed or "dicom" in response.headers.get("Content-Type", "")
    if (code == 200 and is_dicomweb) or (code == 202 and is_listed):
        return Answer(Verdict.STORED)
    verdict = Verdict.REFUSED if code in _ABOUT_THE_OBJECT else Verdict.LATER
    return Answer(verdict, f"HTTP {code} with no record of storing")


def _unreachable(response: httpx.Response) -> Unreachable:
    """Describe an HTTP status that is about the destination's settings, not about the object."""
    key = "authorization_file" if response.status_code in (401, 403) else "url"
    return Unreachable(f"HTTP {response.status_code}; check {key}")
