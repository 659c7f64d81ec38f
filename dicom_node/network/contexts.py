"""Decides which SOP classes and transfer syntaxes the receiver accepts."""

from collections.abc import Iterable

from pydicom import uid
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

_BEST_FIRST = (
    uid.ExplicitVRLittleEndian,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    *uid.AllTransferSyntaxes,  # Of the rest, the lossy ones that we can decode come first here.
)
_STANDARD_SYNTAX_ROOT = "1.2.840.10008.1.2"
# In these the header cannot be read: the two deflated JPIP syntaxes, MIME and XML.
_UNREADABLE = {f"{_STANDARD_SYNTAX_ROOT}.{end}" for end in ("4.95", "4.205", "6.1", "6.2")}


def supported(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """Return the contexts to accept of those proposed, each with its best syntax first.

    Every storage class is accepted, because many senders abort a whole study at the first object
    that has no context.
    """
    offers: dict[uid.UID, set[uid.UID]] = {}
    for context in proposed:
        if (sop_class := context.abstract_syntax) and _is_storage_class(sop_class):
            offers.setdefault(sop_class, set()).update(filter(_is_usable, context.transfer_syntax))
    return [build_context(Verification)] + [
        build_context(sop_class, [*sorted(syntaxes, key=_rank)])
        for sop_class, syntaxes in offers.items()
        if syntaxes
    ]


def _is_storage_class(sop_class: uid.UID) -> bool:
    """Tell whether a SOP class is, or may be, one that is sent by C-STORE."""
    is_unknown = not sop_class.type  # It is private, or newer than pydicom.
    return is_unknown or ("Storage" in sop_class.name and "Commitment" not in sop_class.name)


def _is_usable(syntax: str) -> bool:
    """Tell whether a transfer syntax is a standard one, of any age, whose header we can read."""
    return f"{syntax}.".startswith(f"{_STANDARD_SYNTAX_ROOT}.") and syntax not in _UNREADABLE


def _rank(syntax: str) -> tuple[int, str]:
    """Return a key by which the most wanted transfer syntax sorts first."""
    return _BEST_FIRST.index(syntax) if syntax in _BEST_FIRST else len(_BEST_FIRST), syntax
