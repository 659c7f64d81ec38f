"""A private element is found by its creator, and a stack that cannot be told is never guessed."""

import pytest
from pydicom import uid

from inference.errors import Decline
from tests.imaging.phantom import assert_same, change, encode, image_of, phantom, series_of, study
from tests.imaging.test_reader import scaled, times
from tests.imaging.test_suv import AT_ONE_HOUR, factors, ones

B_VALUES = {
    "SIEMENS": (0x0019, "SIEMENS MR HEADER", 0x0C, "IS"),
    "Philips": (0x2001, "Philips Imaging DD 001", 0x03, "FL"),
    "GE MEDICAL SYSTEMS": (0x0043, "GEMS_PARM_01", 0x39, "IS"),
}


def b0_and_b1000(**values):
    """The b = 0 image comes first, and is three times as bright."""
    slices = change(study(key="dwi"), DiffusionBValue=None, **values)
    stacks = scaled(slices, 3, AcquisitionTime="100000"), scaled(slices, 1, AcquisitionTime="1001")
    return zip(stacks, (0, 1000), strict=True)


def in_block(group, block, creator, offset, vr, value):
    own = [(group << 16 | block << 8 | offset, vr, value)]
    return [(group << 16 | block, "LO", creator), *own] if creator else own


def with_elements(slices, elements):
    for one in slices:
        for element in elements:
            one.add_new(*element)
    return slices


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("maker", B_VALUES)
def test_a_b_value_is_found_in_a_block_that_has_moved(maker, syntax):
    group, creator, offset, vr = B_VALUES[maker]
    files = []
    for stack, b_value in b0_and_b1000(Manufacturer="Anonymous"):
        with_elements(stack, in_block(group, 0x10, "ANOTHER", offset, vr, 1000 - b_value))
        with_elements(stack, in_block(group, 0x12, creator, offset, vr, b_value))
        files += [encode(one, syntax) for one in stack]
    assert_same(image_of(files).volume, phantom())


@pytest.mark.parametrize("maker", B_VALUES)
def test_a_block_with_no_creator_counts_only_for_its_own_maker(maker):
    group, _, offset, vr = B_VALUES[maker]
    slices = []
    for stack, b_value in b0_and_b1000(Manufacturer=maker):
        slices += with_elements(stack, in_block(group, 0x10, None, offset, vr, b_value))
    assert_same(image_of(slices).volume, phantom())
    assert series_of(change(slices, Manufacturer="Canon")).code == "no_b_value"


def test_without_private_elements_the_sequence_name_gives_the_b_value_or_nothing_does():
    slices = []
    for stack, b_value in b0_and_b1000(Manufacturer="SIEMENS"):
        slices += change(stack, SequenceName=f"*ep_b{b_value}t")
    assert_same(image_of(slices).volume, phantom())
    with pytest.raises(Decline, match="b-value"):
        image_of(change(slices, SequenceName=None))


def test_of_two_stacks_with_one_contrast_only_an_earlier_one_or_a_copy_is_taken():
    slices = change(study(key="t1"), AcquisitionTime="100100")
    assert_same(image_of(slices + scaled(slices, 2, AcquisitionTime="100000")).volume, times(2))
    assert_same(image_of(slices + scaled(slices, 1)).volume, phantom())
    others = scaled(slices, 2)
    for one in others:
        one.InstanceNumber += 9
    assert series_of(slices + others).code == "ambiguous_stacks"


@pytest.mark.parametrize(
    ("group", "creator", "offset", "vr", "right", "wrong", "values"),
    [
        (0x0009, "GEMS_PETD_01", 0x0D, "DT", "20250115110000", "20250115120000", {}),
        (0x0071, "SIEMENS MED PT", 0x22, "DT", "20250115110000", "20250115120000", {}),
        (0x7053, "Philips PET Private Group", 0x09, "DS", 1, 7, {"Units": "CNTS"}),
    ],
)
def test_the_inputs_of_the_suv_are_found_by_their_creator(
    group, creator, offset, vr, right, wrong, values
):
    private = in_block(group, 0x10, "ANOTHER", offset, vr, wrong)
    private += in_block(group, 0x11, creator, offset, vr, right)
    late = values or {"SeriesTime": "1130", "AcquisitionTime": "1130"}
    slices = ones(private, Manufacturer=creator, **late)
    assert factors(slices) == pytest.approx(AT_ONE_HOUR, rel=1e-5)
