"""A destination that takes HL7 v2 messages over MLLP, and acknowledges each."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

import hl7
from hl7.mllp import InvalidBlockError, open_hl7_connection

from dicom_node.config.model import Config
from dicom_node.config.tables import Destination
from dicom_node.network import tls
from dicom_node.network.answer import Answer, Unanswered, Unreachable, Verdict, one_line
from dicom_node.network.interruption import Interruptible

# HL7 table 0008. AE and CR are about the message, and AR and CE about the receiver (v2.5.1, 2.9).
_VERDICTS = {
    **dict.fromkeys(("AA", "CA"), Verdict.STORED),
    **dict.fromkeys(("AE", "CR"), Verdict.REFUSED),
    **dict.fromkeys(("AR", "CE"), Verdict.LATER),
}


class Mllp(Interruptible):
    """Sends messages to one HL7 destination, each over a connection of its own."""

    def __init__(self, config: Config, destination: Destination) -> None:
        super().__init__()
        self._destination = destination
        self._tls = tls.client_context(config.tls) if destination.tls and config.tls else None

    def check(self) -> None:
        """Connect and hang up, since HL7 has no harmless message. Raises `Unreachable`."""
        self._call(partial(self._run, None))

    def send(self, sop_classes: Iterable[str], objects: Iterable[bytes]) -> Iterator[Answer]:
        """Send each message, and yield what its acknowledgement says."""
        for message in objects:
            yield read_acknowledgement(self._call(partial(self._run, message)), message)

    def _run(self, message: bytes | None) -> bytes:
        return asyncio.run(self._exchange(message))

    async def _exchange(self, message: bytes | None) -> bytes:
        """Connect, send the message if there is one, and return the block that answers it."""
        to = self._destination
        try:
            async with asyncio.timeout(to.timeout_s):
                reader, writer = await open_hl7_connection(to.host, to.port, ssl=self._tls)
        except (OSError, UnicodeError) as error:
            cure = "check host, port and the firewall" + ", and the certificates" * to.tls
            cause = type(error).__name__
            raise Unreachable(f"no connection to {to.host}:{to.port} ({cause}); {cure}") from None
        try:
            if message is None:
                return b""
            writer.writeblock(message)
            async with asyncio.timeout(to.timeout_s):
                return await reader.readblock()
        except (OSError, EOFError, ValueError, InvalidBlockError) as error:
            cure = (
                "check that it speaks MLLP, acknowledges each message, and whether it expects TLS"
            )
            raise Unanswered(f"no acknowledgement ({type(error).__name__}); {cure}") from None
        finally:
            writer.close()


def read_acknowledgement(block: bytes, message: bytes) -> Answer:
    """Return what a block says of a message. It must name the message's control ID to count."""
    control_id = hl7.parse(message.partition(b"\r")[0].decode())["MSH.10"]
    with suppress(Exception):  # The parser raises many types on text that is not HL7.
        reply = hl7.parse("\r".join(block.decode(errors="replace").strip().splitlines()))
        code, words = reply["MSA.1"].strip().upper(), reply["MSA.3"]
        if reply["MSA.2"].strip() == control_id:
            errors = [str(segment) for segment in reply if str(segment[0]) == "ERR"]
            detail = "" if _VERDICTS[code] is Verdict.STORED else f"acknowledgement {code}"
            return Answer(_VERDICTS[code], detail, one_line(" ".join([words, *errors])))
    return Answer(Verdict.UNKNOWN, "the answer is no acknowledgement of this message")
