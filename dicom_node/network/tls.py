"""TLS contexts, after DICOM PS3.15 B.12: version 1.2 or later, and both ends verified."""

import ssl

from dicom_node.config.tables import Tls
from inference.errors import InputError


def server_context(tls: Tls) -> ssl.SSLContext:
    """Make the receiver's TLS context. Raises `InputError` if a file cannot be loaded."""
    context = _context(tls, ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED if tls.require_client_certificate else ssl.CERT_NONE
    return context


def client_context(tls: Tls) -> ssl.SSLContext:
    """Make the TLS context for calling a peer. Raises `InputError` if a file cannot be loaded."""
    return _context(tls, ssl.PROTOCOL_TLS_CLIENT)


def _context(tls: Tls, protocol: int) -> ssl.SSLContext:
    """Make a context that trusts `tls.trusted` and shows the node's certificate, if it has one."""
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        keys = "tls.trusted"
        context.load_verify_locations(tls.trusted)
        keys = "tls.certificate and tls.private_key"
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.private_key, password="")
    except OSError as error:
        raise InputError(
            f"Cannot load {keys}: {error.strerror}. Give readable PEM files, and a key that "
            "matches the certificate and has no passphrase."
        ) from None
    return context
