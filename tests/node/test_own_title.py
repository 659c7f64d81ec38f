"""What the node's own AE title asks for is what it asked for in release 0.1.0."""

import pytest

from tests.support.stepped import SteppedNode
from tests.support.studies import weightless_study


@pytest.mark.parametrize(
    ("own", "called", "routes"),
    [
        ("PET", "PET", {"fdg"}),
        ("Pet", "pet", {"fdg"}),
        ("DICOMNODE", "PET", {"pet"}),
        ("PET", "LYMPHOMA", {"lymphoma"}),
        ("AMYLOID", "AMYLOID", {"amyloid", "fdg"}),
    ],
)
def test_only_a_node_named_pet_asks_for_nothing_by_its_name(tmp_path, own, called, routes):
    node = SteppedNode(tmp_path, node={"data_dir": tmp_path, "ae_title": own})
    node.receive(study := weightless_study(1), called=called)
    assert {one["route"] for one in node.study(study).decisions} == routes
