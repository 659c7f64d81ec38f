import pytest

from dicom_node.demo.pacs import Pacs
from tests.support.harness import Node


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as archive:
        yield archive


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    """One node for a module's tests, each of which sends studies of its own."""
    folder = tmp_path_factory.mktemp("node")
    settings = {"node": {"clinical_file": "clinical.csv"}, "routing": {"quiet_s": 0.3, "gap_s": 1}}
    with Node(folder, pacs.port, **settings) as running:
        yield running
