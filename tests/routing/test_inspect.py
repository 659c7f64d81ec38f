import json

import nibabel
import numpy as np
import pydicom
import pytest
import typer
from typer.testing import CliRunner

from dicom_node.cli.inspect import inspect
from tests.routing.studies import contour, dataset, mr, pet, save, series_uid

REFERENCE_OBJECTS = [
    f"DRO_{group}_{n}" for group, count in enumerate([1, 1, 6, 5, 3, 1]) for n in range(count)
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(inspect)

    def invoke(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke


def voxels(path):
    return nibabel.load(path).get_fdata(dtype=np.float32)


def test_json(run, tmp_path):
    folder = save(pet(1) + pet(2, Units="PROPCNTS") + mr(3, "t2fs"), tmp_path / "in")
    (folder / "notes.txt").write_text("hello")
    keys = ("series_uid", "modality", "tracer", "sequence", "route")
    assert [tuple(entry[key] for key in keys) for entry in run(folder, "--json")] == [
        (series_uid(1), "PT", "fdg", None, "fdg"),
        (series_uid(2), "PT", "fdg", None, None),
        (series_uid(3), "MR", None, "t2fs", None),
    ]


def test_route_tracer_and_config(run, tmp_path):
    folder = save(pet(tracer="", StudyDescription="DLBCL"), tmp_path / "in")
    config = tmp_path / "site.toml"
    config.write_text('[[routing.order_rules]]\nroute = "lymphoma"\nall_of = ["DLBCL"]\n')
    for options, expected in [
        ((), (None, None)),
        (("--tracer", "florbetaben"), ("florbetaben", "amyloid")),
        (("--route", "lymphoma"), ("fdg", "lymphoma")),
        (("--tracer", "fdg", "--config", config), ("fdg", "lymphoma")),
    ]:
        (entry,) = run(folder, "--json", *options)
        assert (entry["tracer"], entry["route"]) == expected


@pytest.mark.filterwarnings("ignore:Found unknown escape")
def test_the_table_shows_header_text_as_text(run, tmp_path):
    folder = save(pet(SeriesDescription="[/red]\x1b[2J:cat:")[:3], tmp_path / "in")
    (folder / "notes.txt").write_text("hello")
    output = run(folder)
    assert "[/red][2J:cat:" in output
    assert "declines" in output
    assert "notes.txt" in output
    assert "Example" not in output


def test_a_requested_route_that_finds_nothing_is_heard(run, tmp_path):
    (entry,) = run(save(mr(1, "t1"), tmp_path / "in"), "--json", "--route", "lymphoma")
    assert "lacks an attenuation-corrected PET" in entry["notes"][0]


def test_no_dicom(run, tmp_path):
    assert run(tmp_path, "--json") == []
    assert "no DICOM object" in run(tmp_path)


@pytest.mark.filterwarnings("ignore:.*(VR UI|VR LO)")
def test_uids_and_names_stay_inside_the_folder_and_overwrite_nothing(run, tmp_path):
    names = ["../../up", "a\\b", "GTV", "gtv", "x" * 400]
    study = mr(1, "t1", SeriesInstanceUID="../../1.2") + contour(9, names=names)
    folder, out = save(study, tmp_path / "in"), tmp_path / "a" / "b" / "out"
    written = [name for entry in run(folder, "--json", "--nifti", out) for name in entry["nifti"]]
    assert len({name.lower() for name in written}) == 6
    assert set(tmp_path.rglob("*.nii.gz")) == {out / name for name in written}


def test_a_series_that_cannot_be_written_does_not_stop_the_rest(run, tmp_path):
    study = pet(1, PixelData=bytes(2)) + pet(2, PatientWeight=None) + mr(3, "t1", count=6)
    del study[-3]
    broken, weightless, torn = run(save(study, tmp_path / "in"), "--json", "--nifti", "out")
    assert [bool(entry["nifti"]) for entry in (broken, weightless, torn)] == [False, True, False]
    assert "PatientWeight" in weightless["notes"][-1]
    assert "missing" in torn["notes"][0]


@pytest.mark.parametrize("name", REFERENCE_OBJECTS)
def test_suv_reference_objects(run, testdata, tmp_path, name):
    entries = run(testdata("suv-reference-objects") / name, "--json", "--nifti", tmp_path)
    (uid,) = [entry["series_uid"] for entry in entries if entry["modality"] == "PT"]
    suv = voxels(tmp_path / f"{uid}.nii.gz")[voxels(tmp_path / f"{uid}.region_1.nii.gz") > 0]
    tolerance = 0.03 if name == "DRO_2_3" else 0.005
    assert [suv.min(), np.median(suv), suv.max()] == pytest.approx([0.2, 1, 4], abs=tolerance)


def vendor_slice(image, values):
    philips = values.pop("PhilipsPETPrivateGroup")
    drug = {key: values.pop(key) for key in list(values) if key.startswith("Radio")}
    image.update(dataset(RadiopharmaceuticalInformationSequence=[dataset(**drug)], **values))
    for tag, key in (
        (0x70531000, "SUVScaleFactor"),
        (0x70531009, "ActivityConcentrationScaleFactor"),
    ):
        if key in philips:
            image.add_new(tag, "DS", philips[key])
    return image


def test_vendor_headers(run, testdata, tmp_path):
    source = testdata("suv-vendor-headers")
    factors = json.loads((source / "expected_suvbw_factor.json").read_text())
    assert len(factors) == 8
    for name, factor in factors.items():
        extracts = json.loads((source / f"{name}-instances.json").read_text())
        images = pet(count=len(extracts), Manufacturer=name.replace("_", " "))
        folder = save(map(vendor_slice, images, extracts), tmp_path / name)
        (entry,) = run(folder, "--json", "--nifti", folder / "out")
        # Every stored value is 1.
        assert voxels(folder / "out" / entry["nifti"][0]) == pytest.approx(factor, rel=1e-3), name


def test_a_real_study_with_a_nac_series(run, testdata, tmp_path):
    study = testdata("chest-pet-ct-lung")
    routes = {entry["description"]: entry["route"] for entry in run(study, "--json")}
    assert routes == {
        **dict.fromkeys(["PET AC", "CT IMAGES"], "fdg"),
        **dict.fromkeys(["PET NAC", "SCOUT", "PET SUV Factors"]),
    }
    (entry,) = run(study / "PT", "--json", "--nifti", tmp_path)
    images = map(pydicom.dcmread, (study / "PT").iterdir())
    total_bq_ml = sum(float(image.RescaleSlope) * image.pixel_array.sum() for image in images)
    total_suv = voxels(tmp_path / entry["nifti"][0]).sum(dtype=float)
    assert total_suv / total_bq_ml == pytest.approx(0.00042111, rel=1e-4)


def test_real_mr_with_a_contour_on_each_sequence(run, testdata):
    entries = run(testdata("mr-sarcoma"), "--json")
    assert [entry["route"] for entry in entries] == ["mr"] * 4
    assert {entry["sequence"] for entry in entries} == {"t1", "t2fs", None}
