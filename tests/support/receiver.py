"""The node's receiver alone, in this process and on a real socket."""

from contextlib import contextmanager

from pynetdicom import AE, build_context
from pynetdicom.sop_class import Verification

from dicom_node.config.model import Config
from dicom_node.demo.pacs import HOST, free_port
from dicom_node.network.scp import Receiver
from dicom_node.spool.arrival import Arrival
from dicom_node.spool.segments import Spool


class Listening:
    """A receiver with its spool and the events it has reported. Keywords are tables of settings."""

    def __init__(self, folder, **tables):
        self.port = free_port()
        tables = {"retention": {"refuse_below_gb": 0}, "node": {"port": self.port}} | tables
        self.spool, self.events = Spool(folder), []
        config = Config.model_validate(tables)
        self.receiver = Receiver(config, self.spool, lambda event, _: self.events.append(event))

    @property
    def arrivals(self):
        return [event for event in self.events if isinstance(event, Arrival)]

    def stored(self):
        """Return the bytes of every instance in the spool."""
        names = self.spool.segments()
        return [bytes(data) for name in names for _, data in self.spool.records(name)]

    def associate(self, contexts=None, called="DICOMNODE", calling="SCANNER"):
        contexts = contexts or [build_context(Verification)]
        return AE(calling).associate(HOST, self.port, contexts, called)

    def echoes(self, **titles):
        """Tell whether a C-ECHO succeeds under these titles."""
        association = self.associate(**titles)
        answer = association.is_established and association.send_c_echo().Status == 0
        association.release()
        return answer


@contextmanager
def listening(folder, **tables):
    """Run a receiver for the length of a `with` block."""
    scp = Listening(folder, **tables)
    scp.receiver.start()
    try:
        yield scp
    finally:
        scp.receiver.stop()
