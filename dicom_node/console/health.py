"""What monitoring reads. Neither page needs a password, and neither says anything of a patient."""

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
    problems = node().problems()
    return {"healthy": not problems, "problems": problems}, 503 if problems else 200


class _LedgerGauges(Collector):
    def collect(self) -> Iterator[Metric]:
        ledger = node().ledger
        by_state = GaugeMetricFamily("dicom_node_studies", "Studies", labels=["state"])
        for state, count in studies.count_by_state(ledger).items():
            by_state.add_metric([state], count)
        yield by_state
        owed = GaugeMetricFamily(
            "dicom_node_outbox_objects", "Objects not yet stored", labels=["destination", "state"]
        )
        states = ("held", "pending", "refused")
        counts = {(name, state): 0 for name in node().config.destinations for state in states}
        counts |= {(r["destination"], r["state"]): r["objects"] for r in outbox.unsettled(ledger)}
        for labels, count in counts.items():
            owed.add_metric(labels, count)
        yield owed
        free = free_gb(ledger.data_dir) * GB
        yield GaugeMetricFamily("dicom_node_disk_free_bytes", "Free space for data_dir", free)


@pages.get("/metrics")
def metrics() -> ResponseReturnValue:
    text = generate_latest(REGISTRY) + generate_latest(_LedgerGauges())
    return Response(text, content_type=CONTENT_TYPE_LATEST)
