import subprocess
import tracemalloc

import nibabel
import numpy as np
import pydicom
import pytest
from highdicom.legacy import LegacyConvertedEnhancedPETImage
from pydicom import uid

from inference.case import TimeFrame
from inference.errors import Decline
from inference.imaging.nifti import read_nifti
from inference.imaging.reader import read_image
from inference.imaging.volume import Grid, Volume
from tests.imaging.phantom import (
    GRID,
    assert_same,
    by_uid,
    change,
    converted,
    encode,
    enhanced,
    folder_files,
    image_of,
    phantom,
    renewed,
    rotated,
    study,
)

VENDOR_SERIES = (
    "ge/anatomical ge/dti hitachi/anatomical hyperfine/anatomical philips/anatomical philips/dti "
    "philips_enhanced/anatomical philips_enhanced/dti siemens/anatomical siemens/dti_classic "
    "siemens_multiframe/anatomical siemens_xa30_dwi/10 siemens_xa30_dwi/11 siemens_xa30_dwi/12"
)


def scaled(slices, factor, **values):
    """Another stack of the same series, which is `factor` times as bright."""
    return renewed(slices, RescaleSlope=round(slices[0].RescaleSlope * factor, 12), **values)


def times(factor):
    return phantom().with_array(phantom().array * factor)


def classic_and_enhanced(slices):
    shuffled = [slices[index] for index in np.random.default_rng(0).permutation(len(slices))]
    for number, one in enumerate(shuffled):
        one.InstanceNumber = number
    return [image_of(shuffled), image_of([enhanced(shuffled)])]


def test_each_slice_has_its_own_slope_and_nothing_overflows():
    slices = study(key="ct")[:3]
    for one, slope in zip(slices, (1, 0.5, 3), strict=True):
        pixels = np.full(GRID.shape[1:], 30_001, "<i2").tobytes()
        change([one], RescaleSlope=slope, RescaleIntercept=-1024, PixelData=pixels)
    assert image_of(slices).volume.array[:, 0, 0].tolist() == [28_977, 13_976.5, 88_979]


def test_shuffled_frames_keep_their_own_place_and_scale():
    slices = study()
    assert len({one.RescaleSlope for one in slices}) > 3
    for image in classic_and_enhanced(slices):
        assert_same(image.volume, phantom())
    source = image_of([enhanced(slices[::-1])]).source
    assert [frame.frame_number for frame in source.frames] == list(range(9, 0, -1))
    assert source.dataset(source.frames[0].sop_uid).NumberOfFrames == 9


@pytest.mark.parametrize(
    "degrees", [(0, 180, 0), (0, 0, 180), (20, -35, 10)], ids=["feet first", "prone", "oblique"]
)
def test_any_orientation_with_rounded_cosines(degrees):
    volume = phantom(rotated(GRID, *degrees))
    slices = study(volume)
    for index, one in enumerate(slices):
        one.ImageOrientationPatient[1] = round(one.ImageOrientationPatient[1] + index * 1e-6, 8)
    assert_same(image_of(slices).volume, volume)


def test_gantry_tilt_is_resampled():
    def ramp(grid):
        points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
        return (points @ [1.0, 2.0, 3.0]).astype(np.float32)

    tilted = rotated(GRID, 20, 0, 0)
    tilted.affine[:3, 0] = 0, 0, 3
    image = image_of(study(Volume(ramp(tilted), tilted), key="ct"))
    axes = image.volume.grid.affine[:3, :3] / image.volume.grid.spacing_mm
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-6)
    middle = np.s_[:, 6:-6]
    np.testing.assert_allclose(
        image.volume.array[middle], ramp(image.volume.grid)[middle], atol=0.1
    )
    assert image.source.grid.matches(tilted) and "tilt" in image.notes[0]


def test_a_dynamic_pet_is_ordered_by_time():
    frames = [TimeFrame(times(n + 1), 90 + 5 * n, 5) for n in range(3)]
    for image in classic_and_enhanced(study(frames=frames)):
        assert [(f.start_min, f.duration_min) for f in image.frames] == [(90, 5), (95, 5), (100, 5)]
        for found, expected in zip(image.frames, frames, strict=True):
            assert_same(found.volume, expected.volume)
        assert image.volume is image.frames[-1].volume


def test_diffusion_gives_the_trace_of_the_highest_b_value():
    slices = change(study(key="dwi"), ImageType=["ORIGINAL", "PRIMARY", "DIFFUSION"])
    stacks = [(9, 0.0), (7, 500.0), (1, 1000.0), (2, 995.0), (4, 1000.0)]
    directions = [one for k, b in stacks for one in scaled(slices, k, DiffusionBValue=b)]
    for image in classic_and_enhanced(directions):
        assert_same(image.volume, times(2))
        assert "b = 1000" in image.notes[0] and "left out 2 other stacks" in image.notes[0]
    trace = scaled(slices, 3, DiffusionDirectionality="ISOTROPIC")
    assert_same(image_of(directions + trace).volume, times(3))


def test_of_several_echoes_the_first_is_read():
    slices = study(key="t2")
    for image in classic_and_enhanced(scaled(slices, 2, EchoTime=120) + slices):
        assert_same(image.volume, phantom())
        assert image.series.header.mr.echo_ms == 95 and "first echo" in image.notes[0]


@pytest.mark.parametrize(("sequence", "factor"), [("t1", 3), ("t2", 2)])
def test_dixon_gives_in_phase_t1_and_water_t2(sequence, factor):
    slices = study(key=sequence)
    stacks = [
        scaled(slices, k, ImageType=["DERIVED", "PRIMARY", "DIXON", term])
        for k, term in enumerate(("FAT", "WATER", "IN_PHASE", "OUT_OF_PHASE"), 1)
    ]
    assert_same(image_of([one for stack in stacks for one in stack]).volume, times(factor))


def test_bits_beyond_those_stored_are_ignored():
    pixels = np.full(GRID.shape[1:], 0x5FFE, "<u2").tobytes()
    slices = change(study(key="ct"), BitsStored=12, HighBit=11, RescaleSlope=1, PixelData=pixels)
    assert (image_of(slices).volume.array == -2).all()
    assert (image_of(change(slices, PixelRepresentation=0)).volume.array == 0xFFE).all()


@pytest.mark.parametrize(
    "command",
    [
        "dcmcjpeg +e1",
        "dcmcjpeg +el +sv 6",
        "dcmcjpls +el",
        "dcmcrle",
        "dcmconv +td",
        "dcmconv +tb",
        "dcmconv +ti -e",
    ],
)
def test_what_dcmtk_encodes_is_read_exactly(program, tmp_path, command):
    name, *options = command.split()
    slices = study(times(1000).with_array((times(1000).array - 1500).round()), key="ct")[:3]
    for form in (slices, [enhanced(slices)]):
        files = [converted([program(name), *options], encode(one), tmp_path) for one in form]
        assert np.array_equal(image_of(files).volume.array, image_of(slices).volume.array)


@pytest.mark.parametrize("options", ["+ee +bt", "+ee +bt +q 30 -ho"])
def test_12_bit_jpeg_is_decoded_as_dcmtk_decodes_it(program, tmp_path, capfd, options):
    slices = study(key="t1")[:3]
    for seed, one in enumerate(slices):
        pixels = np.random.default_rng(seed).integers(0, 4096, GRID.shape[1:], "<u2").tobytes()
        change([one], BitsStored=12, HighBit=11, PixelRepresentation=0, PixelData=pixels)
    command = [program("dcmcjpeg"), *options.split()]
    files = [converted(command, encode(one), tmp_path) for one in slices]
    expected = image_of([converted([program("dcmdjpeg")], data, tmp_path) for data in files])
    capfd.readouterr()
    found = image_of(files)
    assert found.series.header.transfer_syntax == uid.JPEGExtended12Bit
    assert np.array_equal(found.volume.array, expected.volume.array)
    assert found.series.header.is_lossy and not capfd.readouterr().err


@pytest.mark.parametrize("series", VENDOR_SERIES.split())
def test_vendors_agree_with_dcm2niix(testdata, program, tmp_path, series):
    (folder,) = testdata("mr-vendors").glob(f"{series}_*" if "xa30" in series else f"{series}/*")
    command = [program("dcm2niix"), "-p", "n", "-f", "peer", "-o", tmp_path, folder]
    subprocess.run(command, check=True, capture_output=True)
    peer = nibabel.load(tmp_path / "peer.nii")
    if peer.ndim == 4:
        b_values = np.loadtxt(tmp_path / "peer.bval")
        shell = peer.get_fdata()[..., b_values > 0.95 * b_values.max()]
        trace = shell.prod(axis=-1) ** (1 / shell.shape[-1])
        nibabel.save(nibabel.Nifti1Image(trace, peer.affine), tmp_path / "peer.nii")
    expected = read_nifti(tmp_path / "peer.nii").reoriented()
    found = image_of(folder_files(folder)).volume.reoriented()
    np.testing.assert_allclose(found.grid.corners_lps, expected.grid.corners_lps, atol=0.01)
    np.testing.assert_allclose(found.array, expected.array, rtol=1e-4)


def test_the_volume_is_the_only_large_allocation():
    files = by_uid(study(phantom(Grid.axial((40, 256, 256), (2, 2, 2)))))
    tracemalloc.start()
    image = read_image(files, files.__getitem__)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.15 * image.volume.array.nbytes


def test_a_large_scan_is_read_twice_and_with_larger_pixels_rather_than_held(monkeypatch):
    monkeypatch.setattr("inference.imaging.series_files.MOST_HELD_BYTES", 1 << 18)
    grid = Grid.axial((40, 256, 255), (2, 1, 1))
    ramp = np.moveaxis(np.indices(grid.shape), 0, -1) @ np.float32([3, 2, 1])
    volume = Volume(ramp.astype(np.float32), grid)
    files = by_uid(study(volume, key="ct"))
    tracemalloc.start()
    image = read_image(files, lambda uid: bytes(memoryview(files[uid])), coarsen_above=10**6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert image.volume.grid.shape == (40, 128, 127) and image.source.grid.matches(grid)
    assert_same(image.volume, volume.on(image.volume.grid), atol=0.05)
    assert peak < 0.45 * volume.array.nbytes


def test_a_file_that_is_replaced_between_two_readings_is_declined(monkeypatch):
    monkeypatch.setattr("inference.imaging.series_files.MOST_HELD_BYTES", 0)
    first, second = by_uid(study()), by_uid(change(study(), PatientWeight=90))
    with pytest.raises(Decline, match="not the one that was received"):
        read_image(list(first), lambda uid: first.pop(uid, second[uid]))


def test_slices_that_lie_beside_each_other_are_declined_before_any_grid_is_made():
    slices = change(study(key="ct"), PixelSpacing=[0.01, 0.01])
    for index, one in enumerate(slices):
        one.ImagePositionPatient = [8 * index, 8 * index, 20 * index]
    with pytest.raises(Decline, match="beside each other"):
        image_of(slices)


@pytest.mark.parametrize(
    ("named", "values"),
    [
        ("million voxels", {"Rows": 60_000, "Columns": 60_000}),
        ("3.6 m across", {"PixelSpacing": [100, 100]}),
        ("does not fit Rows", {"Rows": 35}),
        ("no PixelData", {"PixelData": None}),
        ("BitsAllocated", {"BitsAllocated": 12}),
        ("RescaleSlope", {"RescaleSlope": None}),
        ("RescaleSlope", {"RescaleSlope": 0}),
    ],
)
def test_unusable_pixels_are_declined(named, values):
    with pytest.raises(Decline, match=named):
        image_of(change(study(), **values))


def test_broken_jpeg_is_declined_and_ends_no_process(program, tmp_path):
    data = converted([program("dcmcjpeg")], encode(study(key="ct")[0]), tmp_path)
    frame_header = data.index(b"\xff\xc3\0\x0b")
    for at, value in ((frame_header, 0), (frame_header + 4, 17), (frame_header + 13, 0)):
        with pytest.raises(Decline, match="cannot be decoded as JPEG Lossless"):
            image_of([data[:at] + bytes([value]) + data[at + 1 :]])


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless])
def test_a_compressed_frame_that_is_cut_short_is_declined(syntax):
    with pytest.raises(Decline, match="PixelData"):
        image_of([encode(study(key="ct")[0], syntax)[:-40]])


def test_an_unknown_transfer_syntax_is_named():
    files = [encode(one, uid.RLELossless) for one in study()]
    with pytest.raises(Decline, match=r"transfer syntax 1\.2\.840\.10008\.1\.2\.7"):
        image_of([data.replace(b"10008.1.2.5", b"10008.1.2.7") for data in files])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_real_pet_that_highdicom_converts_to_one_object_is_the_same(testdata):
    slices = list(map(pydicom.dcmread, (testdata("body-pet-sarcoma") / "PT").iterdir()))
    slices = sorted(slices, key=lambda one: one.ImagePositionPatient[2])[35:50]
    change(slices, NumberOfSlices=15)
    legacy = LegacyConvertedEnhancedPETImage(slices, "1.2.3", 1, "1.2.4", 1)
    expected, found = image_of(slices), image_of([legacy])
    assert_same(found.volume, expected.volume, atol=1e-5)
    assert found.pet == expected.pet and found.series.tracer == "fdg"
