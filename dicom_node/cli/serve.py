"""`dicom-node serve` runs the node."""

from dicom_node.cli.options import ConfigFile


def serve(config: ConfigFile = None) -> None:
    """Receive studies, analyse them and send the results, until SIGTERM or Ctrl-C."""
    import signal
    import threading

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    from dicom_node.config import load_config
    from dicom_node.runtime import logs
    from dicom_node.service import Service

    logs.set_up()
    with Service(load_config(config)):
        # A signal that the system gives to another thread would not end an endless wait here.
        while not stopping.wait(0.2):
            pass
