"""Decides which SOP classes and transfer syntaxes the receiver accepts."""

from collections.abc import Iterable

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts, build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

_PREFERRED = (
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
)
_RANK = {syntax: rank for rank, syntax in enumerate((*_PREFERRED, *uid.AllTransferSyntaxes)[::-1])}
_STORAGE = {context.abstract_syntax for context in AllStoragePresentationContexts}


def supported(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """Return the contexts to accept of those proposed, each with its best syntax first.

    Every storage class is accepted, because many senders abort a whole study at the first object
    that has no context.
    """
    offers: dict[uid.UID, set[uid.UID]] = {}
    for context in proposed:
        if (sop_class := context.abstract_syntax) and _is_storage_class(sop_class):
            offers.setdefault(sop_class, set()).update(_RANK.keys() & context.transfer_syntax)
    return [build_context(Verification)] + [
        build_context(sop_class, [*sorted(syntaxes, key=_RANK.__getitem__, reverse=True)])
        for sop_class, syntaxes in offers.items()
        if syntaxes
    ]


def _is_storage_class(sop_class: uid.UID) -> bool:
    """Tell whether a SOP class is, or may be, one that is sent by C-STORE."""
    unknown = not sop_class.keyword  # Private, or newer than pydicom
    return unknown or sop_class in _STORAGE or sop_class.name.endswith("Storage")
