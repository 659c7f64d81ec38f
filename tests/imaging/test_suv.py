import json

import numpy as np
import pytest

from inference.errors import Decline
from inference.imaging.nifti import read_nifti
from tests.imaging.phantom import (
    assert_same,
    change,
    encode,
    folder_files,
    image_of,
    load,
    phantom,
    study,
)

HALF_LIFE_S = 6586
UNDECAYED = 80_000 / 300e6
AT_ONE_HOUR = UNDECAYED * 2 ** (3600 / HALF_LIFE_S)
MEAN_DELAY_S = 298.42  # Of a frame of 600 s
REFERENCE_OBJECTS = "0_0 1_0 2_0 2_1 2_2 2_3 2_4 2_5 3_0 3_1 3_2 3_3 3_4 4_0 4_1 4_2 5_0"
NO_DATE_TIME = {"RadiopharmaceuticalStartDateTime": None}


def ones(private=(), **values):
    """Slices whose rescaled values are all 1, so that their SUV is the factor."""
    slices = study()[:3]
    pixels = np.ones((slices[0].Rows, slices[0].Columns), "<i2").tobytes()
    for one in slices:
        for element in private:
            one.add_new(*element)
    return change(slices, PixelData=pixels, RescaleSlope=1, NumberOfSlices=3, **values)


def factors(slices):
    return image_of(slices).volume.array[:, 0, 0]


@pytest.mark.parametrize("name", REFERENCE_OBJECTS.split())
def test_reference_objects(testdata, name):
    folder = testdata("suv-reference-objects") / f"DRO_{name}"
    case = load({"pet": folder_files(folder / "PT")}, folder_files(folder / "RS"), tracer=None)
    inside = case.volumes["pet"].array[case.contours[0].mask.array]
    assert np.percentile(inside, [0, 50, 100]) == pytest.approx(
        [0.2, 1, 4], abs=0.03 if name == "2_3" else 0.005
    )


def test_vendor_headers(testdata):
    folder = testdata("suv-vendor-headers")
    expected = json.loads((folder / "expected_suvbw_factor.json").read_text())
    assert len(expected) == 8
    for name, factor in expected.items():
        slices = ones(Manufacturer=name, **NO_DATE_TIME)
        instances = json.loads((folder / f"{name}-instances.json").read_text())
        for one, values in zip(slices, instances, strict=True):
            philips = values.pop("PhilipsPETPrivateGroup")
            change([one], **values)
            one.add_new(0x70531000, "DS", philips.get("SUVScaleFactor"))
            one.add_new(0x70531009, "DS", philips.get("ActivityConcentrationScaleFactor"))
        assert factors(slices) == pytest.approx(factor, rel=1e-3), name


def test_the_lung_scan_has_its_published_factor(testdata):
    import pydicom

    folder = testdata("chest-pet-ct-lung") / "PT"
    image = image_of(folder_files(folder))
    one = pydicom.dcmread(next(folder.iterdir()))
    index = [frame.sop_uid for frame in image.source.frames].index(one.SOPInstanceUID)
    expected = one.pixel_array * float(one.RescaleSlope) * 0.00042111
    np.testing.assert_allclose(image.volume.array[index], expected, rtol=2e-5)


def test_the_sarcoma_matches_ibsi_even_with_its_series_time_overwritten(testdata):
    folder = testdata("body-pet-sarcoma")
    crop = read_nifti(folder / "suv-crop" / "PET_image.nii.gz")
    files = folder_files(folder / "PT")
    series_time = b"\x08\0\x31\0\x0a\0\0\0"
    overwritten = [data.replace(series_time + b"1120", series_time + b"1125") for data in files]
    assert overwritten[0] != files[0]
    for one in (files, overwritten):
        assert_same(image_of(one).volume.on(crop.grid), crop, atol=0.001)


def test_the_basis_names_time_dose_and_weight():
    facts = image_of(study()).pet
    assert facts.basis == (
        "SUVbw from 80 kg and 300.0 MBq at 10:00:00, decayed to 11:00:00 (SeriesTime); "
        "half-life 6586 s"
    )
    assert (facts.uptake_min, facts.duration_min) == (60, 10)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"PatientWeight": 80_000},
        {"RadionuclideTotalDose": 300},
        NO_DATE_TIME,
        {"RadiopharmaceuticalStartTime": None},
        {"RadiopharmaceuticalStartDateTime": "19600101100000"},
        {"RadiopharmaceuticalStartDateTime": "20250115000000"},
        {"RadiopharmaceuticalStartDateTime": "20250115043000+0000"},  # StartTime is local.
        {"SeriesDate": "19000101", "AcquisitionDate": ""},
        {
            "RadiopharmaceuticalStartDateTime": "20250115090000+0000",
            "TimezoneOffsetFromUTC": "+0100",
        },
        {"RadiopharmaceuticalStartTime": "233000", "SeriesTime": "0030", "AcquisitionTime": "0030"}
        | NO_DATE_TIME,
        {"SeriesTime": "235959", "FrameReferenceTime": 0},
        {"SeriesTime": "1105", "AcquisitionTime": "1102", "FrameReferenceTime": 418_420},
        {"SeriesTime": None, "AcquisitionTime": "1102", "FrameReferenceTime": 120_000}
        | {"Manufacturer": "GE MEDICAL SYSTEMS"},
        {"SeriesTime": "1130", "AcquisitionTime": "1130", "Manufacturer": "SIEMENS"}
        | {"private": [(0x00711022, "DT", "20250115110000.000000")]},
        {"Manufacturer": "Canon", "private": [(0x0009100D, "DT", "20250115120000")]},
        {"Units": "CNTS", "private": [(0x70531000, "UN", b"0 "), (0x70531009, "UN", b"1.0 ")]},
    ],
)
def test_ways_to_say_one_hour_after_injection(values):
    assert factors(ones(**values)) == pytest.approx(AT_ONE_HOUR, rel=1e-5)


@pytest.mark.parametrize(
    ("injected", "plain", "corrected"),
    [
        ("090000+0000", None, "110000+0100"),
        ("090000+0000", "090000", "110000+0100"),
        ("090000+0000", "100000", "110000+0100"),
        ("090000+0000", "100000", "100000+0000"),
        ("100000+0100", None, "100000+0000"),
        ("100000", None, "100000+0000"),
        ("043000+0000", None, "110000+0530"),
        ("150000+0000", None, "110000-0500"),
    ],
)
def test_each_date_time_has_its_own_offset_from_utc(injected, plain, corrected):
    """The scanner's clock says 11:00 at the scan, an hour after the injection."""
    image = image_of(
        ones(
            RadiopharmaceuticalStartDateTime=f"20250115{injected}",
            RadiopharmaceuticalStartTime=plain,
            DecayCorrectionDateTime=f"20250115{corrected}",
        )
    )
    assert image.volume.array == pytest.approx(AT_ONE_HOUR, rel=1e-5)
    assert image.pet.uptake_min == 60 and "at 10:00:00, decayed to 11:00:00" in image.pet.basis


def test_the_clocks_may_change_during_a_scan():
    slices = ones(DecayCorrection="NONE", AcquisitionTime=None, RadiopharmaceuticalStartTime=None)
    change(slices, RadiopharmaceuticalStartDateTime="20251026015500+0200")
    change(slices, AcquisitionDateTime="20251026025500+0200")
    slices[2].AcquisitionDateTime = "20251026020500+0100"
    delays_s = MEAN_DELAY_S + np.array([0, 0, 600])
    assert factors(slices) == pytest.approx(AT_ONE_HOUR * 2 ** (delays_s / HALF_LIFE_S), rel=1e-5)


def test_admin_needs_no_time_and_none_is_decayed_slice_by_slice():
    admin = ones(DecayCorrection="ADMIN", RadiopharmaceuticalStartTime=None, **NO_DATE_TIME)
    assert factors(admin) == pytest.approx(UNDECAYED)
    slices = ones(DecayCorrection="NONE")
    slices[2].AcquisitionTime = "111000"
    delays_s = MEAN_DELAY_S + np.array([0, 0, 600])
    assert factors(slices) == pytest.approx(AT_ONE_HOUR * 2 ** (delays_s / HALF_LIFE_S), rel=1e-5)
    relative = image_of(change(slices, PatientWeight=None), needs_suv=False).volume.array[:, 0, 0]
    assert relative / relative[0] == pytest.approx([1, 1, 2 ** (600 / HALF_LIFE_S)])


def test_a_long_half_life_takes_the_date():
    zirconium = {"RadionuclideHalfLife": 282_280}
    slices = ones(RadiopharmaceuticalStartDateTime="20250112100000", **zirconium)
    assert factors(slices) == pytest.approx(UNDECAYED * 2 ** (73 * 3600 / 282_280))
    with pytest.raises(Decline, match="RadiopharmaceuticalStartDateTime"):
        factors(ones(**zirconium, **NO_DATE_TIME))


@pytest.mark.parametrize(
    ("units", "suv_type", "sex", "norm"),
    [  # Worked by hand for 80 kg and 160 cm
        ("GML", "", "", 80),
        ("GML", "LBM", "M", 58),
        ("GML", "LBM", "F", 48.6),
        ("GML", "LBM", "O", 53.3),
        ("GML", "LBMJAMES128", "M", 56),
        ("GML", "LBMJANMA", "M", 55.2197),
        ("GML", "LBMJANMA", "F", 45.2057),
        ("GML", "IBW", "M", 56.48),
        ("GML", "IBW", "F", 52.78),
        ("CM2ML", "BSA", "", 18.330),
    ],
)
def test_other_kinds_of_suv(units, suv_type, sex, norm):
    slices = ones(Units=units, SUVType=suv_type, PatientSex=sex, PatientSize=1.6)
    assert factors(slices) == pytest.approx(80 / norm, rel=1e-4)


@pytest.mark.parametrize(
    ("named", "values"),
    [
        ("PatientWeight", {"PatientWeight": None}),
        ("PatientWeight", {"PatientWeight": 0}),
        ("PatientWeight", {"PatientWeight": 800}),
        ("RadionuclideTotalDose", {"RadionuclideTotalDose": None}),
        ("RadionuclideTotalDose", {"RadionuclideTotalDose": 8.1}),  # mCi
        ("RadionuclideTotalDose", {"RadionuclideTotalDose": 300_000}),  # kBq
        ("RadionuclideHalfLife", {"RadionuclideHalfLife": 0}),
        ("RadionuclideHalfLife", {"RadionuclideHalfLife": 109.77}),  # Minutes
        ("StartTime", {"RadiopharmaceuticalStartTime": None} | NO_DATE_TIME),
        ("StartTime", {"RadiopharmaceuticalStartTime": "000000"} | NO_DATE_TIME),
        ("not before the scan", {"RadiopharmaceuticalStartTime": "1130"} | NO_DATE_TIME),
        ("not before the scan", {"RadiopharmaceuticalStartTime": "1100"} | NO_DATE_TIME),
        ("uptake time of 13.0 h", {"RadiopharmaceuticalStartTime": "2200"} | NO_DATE_TIME),
        ("StartDateTime", {"RadiopharmaceuticalStartTime": "0930"}),
        ("DecayCorrection", {"DecayCorrection": None}),
        ("SeriesTime", {"SeriesTime": "1200", "FrameReferenceTime": None}),
        ("ActualFrameDuration", {"DecayCorrection": "NONE", "ActualFrameDuration": None}),
        ("Units", {"Units": "PROPCNTS"}),
        ("7053,1000", {"Units": "CNTS"}),
        ("PatientSize", {"Units": "CM2ML"}),
        ("PatientSex", {"Units": "GML", "SUVType": "LBM", "PatientSize": 1.6, "PatientSex": ""}),
    ],
)
def test_a_missing_or_implausible_input_is_named_and_ratios_need_none(named, values):
    with pytest.raises(Decline, match=named):
        factors(ones(**values))
    image = image_of(ones(**values), needs_suv=False)
    assert not image.pet.is_suv and named in image.pet.basis
    assert (image.volume.array == 1).all()


def test_back_computed_times_that_disagree_are_declined():
    slices = ones(SeriesTime="1200")
    slices[2].AcquisitionTime = "1120"
    with pytest.raises(Decline, match="no single time"):
        factors(slices)


def test_times_with_colons_are_read():
    files = [encode(one) for one in change(study(), SeriesTime="110000.0")]
    assert_same(image_of([d.replace(b"110000.0", b"11:00:00") for d in files]).volume, phantom())


def test_a_decimal_comma():
    slices = [encode(one).replace(b"80.5", b"80,5") for one in ones(PatientWeight="80.5")]
    assert b"80,5" in slices[0]
    assert factors(slices) == pytest.approx(AT_ONE_HOUR * 80.5 / 80, rel=1e-3)
