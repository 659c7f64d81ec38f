"""Real world value mappings of Enhanced PET: ranges, tables, other units and contradictions."""

import numpy as np
import pytest
from pydicom import uid

from dicom_node.demo.protocols import dataset
from inference.errors import Decline
from tests.imaging.phantom import GRID, encode, enhanced, image_of, study
from tests.imaging.test_suv import AT_ONE_HOUR

STORED = [-2, 0, 3, 9, 10, 12]


def mapping(first, last, slope=None, intercept=0.0, table=None, unit="Bq/ml"):
    values = {"RealWorldValueSlope": slope, "RealWorldValueIntercept": intercept}
    values = {"RealWorldValueLUTData": table} if table else values
    made = dataset(values | {"MeasurementUnitsCodeSequence": [{"CodeValue": unit}]})
    made.add_new("RealWorldValueFirstValueMapped", "SS", first)
    made.add_new("RealWorldValueLastValueMapped", "SS", last)
    return made


def activities(mappings, syntax=uid.ExplicitVRLittleEndian):
    """The Bq/mL of the values in STORED."""
    image = enhanced(study())
    image.PixelData = np.resize(np.array(STORED, "<i2"), GRID.shape).tobytes()
    for groups in image.PerFrameFunctionalGroupsSequence:
        groups.RealWorldValueMappingSequence = mappings
        groups.PixelValueTransformationSequence[0].RescaleSlope = 7
    return image_of([encode(image, syntax)]).volume.array[0, 0, : len(STORED)] / AT_ONE_HOUR


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("mappings", "expected"),
    [
        ([mapping(-5, 9, 1.0), mapping(10, 99, 4.0, -30.0)], [-2, 0, 3, 9, 10, 18]),
        ([mapping(10, 99, 4.0, -30.0), mapping(-5, 10, 1.0)], [-2, 0, 3, 9, 10, 18]),
        ([mapping(-5, -1, 0.0), mapping(1, 99, 2.0)], [0, 0, 6, 18, 20, 24]),
        ([mapping(-2, 2997, table=[n**2.0 for n in range(-2, 2998)])], [4, 0, 9, 81, 100, 144]),
        ([mapping(-5, 99, 1.0, unit="{counts}"), mapping(-5, 99, 2.0)], [-4, 0, 6, 18, 20, 24]),
        ([mapping(0, 5, 7.0)], [-14, 0, 21, 63, 70, 84]),  # The rescale says the same.
    ],
)
def test_each_stored_value_takes_the_mapping_of_its_range(mappings, expected, syntax):
    assert activities(mappings, syntax) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("mappings", "words"),
    [
        ([mapping(-5, 9, 1.0)], "no real value"),
        ([mapping(-5, 9, 1.0), mapping(10, 99, 1.0, unit="{counts}")], "no real value"),
        ([mapping(-5, 99, 1.0), mapping(10, 99, 4.0)], "two different"),
        ([mapping(-5, 99, table=[1.0, 2.0])], "LUTData"),
    ],
)
def test_values_with_no_mapping_or_with_two_are_declined(mappings, words):
    with pytest.raises(Decline, match=words):
        activities(mappings)
