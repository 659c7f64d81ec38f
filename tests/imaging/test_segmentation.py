import zlib

import highdicom as hd
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.sr.codedict import codes

from inference.errors import Decline
from inference.imaging.volume import Grid
from tests.imaging.drawings import nested_rings, outcomes
from tests.imaging.phantom import change, converted, encode, lesion, phantom, study

ODD = Grid.axial((9, 35, 33), (3, 2, 2.5))  # Its binary frames do not end on a byte.
MASKS = [nested_rings(ODD).array & ~lesion(ODD).array, lesion(ODD).array]
STACKED = np.stack(MASKS, axis=-1)


@pytest.fixture
def slices():
    return study(phantom(ODD))


def seg_of(slices, pixels=STACKED, kind="BINARY", numbers=(1, 2), **options):
    """Return highdicom's SEG of the slices, which it is given in reversed order."""
    segments = [
        hd.seg.SegmentDescription(n, f"Lesion {n}", codes.SCT.Tissue, codes.SCT.Mass, "MANUAL")
        for n in numbers
    ]
    uids = "1.2.3.4", 2, "1.2.3.5", 1
    return hd.seg.Segmentation(
        slices[::-1], pixels[::-1], kind, segments, *uids, *"abcd", **options
    )


def written(seg):
    return encode(seg, seg.file_meta.TransferSyntaxUID)


def assert_reads_the_masks(data, slices):
    found = outcomes(data, slices)
    assert [one.doubts for one in found] == [(), ()]
    for outcome, mask in zip(found, MASKS, strict=True):
        assert np.array_equal(outcome.mask.array, mask)


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ImplicitVRLittleEndian),
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("BINARY", uid.JPEG2000Lossless),
        ("FRACTIONAL", uid.ExplicitVRLittleEndian),
        ("FRACTIONAL", uid.JPEGLSLossless),
        ("LABELMAP", uid.ExplicitVRLittleEndian),
        ("LABELMAP", uid.JPEGLSLossless),
        ("LABELMAP", uid.JPEG2000Lossless),
    ],
)
def test_each_type_and_encoding(slices, kind, syntax):
    seg = seg_of(slices, kind=kind, transfer_syntax_uid=syntax)
    assert_reads_the_masks(written(seg), slices)


@pytest.mark.parametrize("kind", ["BINARY", "LABELMAP"])
def test_a_deflated_file(slices, kind):
    data = encode(seg_of(slices, kind=kind), uid.DeflatedExplicitVRLittleEndian)
    assert_reads_the_masks(data, slices)


def packed_frames(seg):
    return [np.packbits(frame, bitorder="little").tobytes() for frame in seg.pixel_array]


def test_binary_frames_that_each_start_on_a_byte(slices):
    seg = seg_of(slices)
    seg.PixelData = b"".join(packed_frames(seg))
    assert_reads_the_masks(seg, slices)


def test_binary_frames_that_are_deflated_one_by_one(slices):
    seg = seg_of(slices)
    seg.PixelData = encapsulate([zlib.compress(frame, wbits=-15) for frame in packed_frames(seg)])
    seg.file_meta.TransferSyntaxUID = uid.RLELossless  # pydicom cannot yet write the real one.
    data = written(seg).replace(
        b"\x14\x00" + uid.RLELossless.encode() + b"\0", b"\x16\x001.2.840.10008.1.2.8.1\0"
    )
    assert_reads_the_masks(data, slices)


@pytest.mark.parametrize("converter", ["dcmconv", "dcmcrle", "dcmcjpeg"])
@pytest.mark.parametrize(("last", "bits"), [(9, 8), (300, 16)])
def test_label_maps_that_dcmtk_encoded(slices, program, tmp_path, converter, last, bits):
    labels = (MASKS[0] * 7 + MASKS[1] * last).astype(f"uint{bits}")
    seg = seg_of(slices, labels, "LABELMAP", (7, last))
    assert seg.BitsAllocated == bits
    assert_reads_the_masks(converted([program(converter)], written(seg), tmp_path), slices)


@pytest.mark.parametrize("meaning", ["PROBABILITY", "OCCUPANCY"])
@pytest.mark.parametrize(("inside", "outside", "is_doubted"), [(0.95, 0, False), (0.6, 0.4, True)])
def test_fractions_count_from_one_half(slices, meaning, inside, outside, is_doubted):
    fractions = np.where(STACKED, inside, outside)
    seg = seg_of(slices, fractions, "FRACTIONAL", fractional_type=meaning, max_fractional_value=100)
    for outcome, mask in zip(outcomes(seg, slices), MASKS, strict=True):
        assert np.array_equal(outcome.mask.array, mask)
        assert bool(outcome.doubts) == is_doubted


def without(seg, *groups):
    """Return a SEG without these functional groups. OHIF 3.12 leaves an empty item for spacing."""
    for item in (*seg.SharedFunctionalGroupsSequence, *seg.PerFrameFunctionalGroupsSequence):
        for group in groups:
            if group in item:
                setattr(item, group, [Dataset()])
    return seg


SPACING, SOURCES = "PixelMeasuresSequence", "DerivationImageSequence"
PLACE = ("PlanePositionSequence", "PlaneOrientationSequence")


@pytest.mark.parametrize("groups", [[SPACING], [SPACING, *PLACE], PLACE, [SPACING, SOURCES]])
def test_missing_geometry_comes_from_the_source_images(slices, groups):
    assert_reads_the_masks(without(seg_of(slices), *groups), slices)


def test_frames_that_nothing_places_are_declined(slices):
    with pytest.raises(Decline, match="no valid position"):
        outcomes(without(seg_of(slices), SOURCES, *PLACE), slices)


def test_spacing_is_not_taken_from_images_of_another_size(slices):
    seg = without(seg_of(slices), SPACING)
    seg.Rows, seg.Columns = seg.Columns, seg.Rows
    with pytest.raises(Decline, match="no valid position"):
        outcomes(seg, slices)


def test_ohifs_export_of_the_first_releases_overlapping_segments_is_declined(slices):
    seg = without(seg_of(slices), SPACING)
    seg.SegmentSequence[1].SegmentLabel = "Doubtful, counted"
    with pytest.raises(Decline, match="no valid position"):
        outcomes(seg, slices)


def test_frames_that_lie_elsewhere_than_their_source_images_are_doubted(slices):
    seg = seg_of(slices)
    for frame in seg.PerFrameFunctionalGroupsSequence:
        frame.PlanePositionSequence[0].ImagePositionPatient[2] += 3
    assert "do not lie in the slices" in outcomes(seg, slices)[1].doubts[0]


@pytest.mark.parametrize("kind", ["BINARY", "LABELMAP"])
def test_pixels_of_a_segment_that_is_not_listed_are_reported(slices, kind):
    seg = seg_of(slices, kind=kind)
    del seg.SegmentSequence[-1]
    listed, unlisted = outcomes(seg, slices)
    assert listed.mask and unlisted.roi.label == "ROI 2" and "not among" in unlisted.reason


def test_loss_is_doubted_only_if_it_is_the_segs_own(slices):
    (seg,) = change([seg_of(slices, kind="LABELMAP")], LossyImageCompression="01")
    assert_reads_the_masks(seg, slices)
    assert "with loss" in outcomes(encode(seg, uid.JPEGLSNearLossless), slices)[0].doubts[0]
