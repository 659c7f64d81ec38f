from dataclasses import replace

import pytest

from dicom_node.scheduling.priors import RoutedStudy, earlier_scans

SCAN = RoutedStudy("lymphoma", "Ann", "1.2", "2025-06-01")
BASELINE = RoutedStudy("lymphoma", "Ann", "1.1", "2025-01-15")


@pytest.mark.parametrize(
    ("scan", "other", "is_earlier"),
    [
        (SCAN, BASELINE, True),
        (BASELINE, SCAN, False),
        (SCAN, replace(BASELINE, date=SCAN.date), False),
        (SCAN, replace(BASELINE, date=""), True),
        (replace(BASELINE, date=""), SCAN, True),
        (replace(SCAN, date=""), replace(SCAN, date=""), False),
        (SCAN, replace(BASELINE, patient="Bob"), False),
        (replace(SCAN, patient=""), replace(BASELINE, patient=""), False),
        (SCAN, replace(BASELINE, route="amyloid"), False),
        (replace(SCAN, route="spine-mr"), replace(BASELINE, route="spine-mr"), False),
    ],
)
def test_which_scan_is_an_earlier_one(scan, other, is_earlier):
    assert earlier_scans(scan, [other]) == [other] * is_earlier
