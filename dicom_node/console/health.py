"""The pages for monitoring. They need no password, and say nothing of any patient."""

from collections.abc import Iterator

from flask import Blueprint, Response
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dicom_node.console.context import node
from dicom_node.ledger import outbox, studies
from dicom_node.runtime.disk import GB, free_gb

pages = Blueprint("health", __name__)


@pages.get("/healthz")
def healthz() -> ResponseReturnValue:
    """Answer 200 if the node can take a study and report on it, or else 503 with the reasons."""
    problems = node().problems()
    return {"healthy": not problems, "problems": problems}, 503 if problems else 200


class _LedgerGauges(Collector):
    """The metrics that are read from the ledger and the disk at each request."""

    def collect(self) -> Iterator[Metric]:
        """Yield the counts of studies and of unsent objects, and the free disk space."""
        ledger = node().ledger
        by_state = GaugeMetricFamily("dicom_node_studies", "Studies", labels=["state"])
        for state, count in studies.count_by_state(ledger).items():
            by_state.add_metric([state], count)
        yield by_state
        owed = GaugeMetricFamily(
            "dicom_node_outbox_objects", "Objects not yet stored", labels=["destination", "state"]
        )
        counts = {
            (name, state): 0 for name in node().config.destinations for state in outbox.UNSENT
        }
        counts |= {(one.destination, one.state): one.objects for one in outbox.backlog(ledger)}
        for labels, count in counts.items():
            owed.add_metric(labels, count)
        yield owed
        free = free_gb(ledger.data_dir) * GB
        yield GaugeMetricFamily("dicom_node_disk_free_bytes", "Free space for data_dir", free)


@pages.get("/metrics")
def metrics() -> ResponseReturnValue:
    """Return all metrics in Prometheus's text format."""
    text = generate_latest(REGISTRY) + generate_latest(_LedgerGauges())
    return Response(text, content_type=CONTENT_TYPE_LATEST)
