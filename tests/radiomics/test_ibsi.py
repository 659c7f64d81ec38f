"""Against the reference values of the Image Biomarker Standardisation Initiative."""

import csv

import pytest
import SimpleITK as sitk

from inference.radiomics.codes import KEYWORDS, code_of
from tests.support.radiomics_peer import from_itk, ours

MORE_TAGS = {
    "firstorder_Entropy": "ih_entropy",
    "firstorder_Kurtosis": "stat_kurt",
    "firstorder_Uniformity": "ih_uniformity",
    "shape_Elongation": "morph_pca_elongation",
    "shape_Flatness": "morph_pca_flatness",
    "shape_LeastAxisLength": "morph_pca_least_axis",
    "shape_MajorAxisLength": "morph_pca_maj_axis",
    "shape_Maximum3DDiameter": "morph_diam",
    "shape_MeshVolume": "morph_volume",
    "shape_MinorAxisLength": "morph_pca_min_axis",
    "shape_Sphericity": "morph_sphericity",
    "shape_SurfaceArea": "morph_area_mesh",
    "shape_SurfaceVolumeRatio": "morph_av",
    "shape_VoxelVolume": "morph_vol_approx",
}
NOT_IN_IBSI = {
    "firstorder_TotalEnergy",
    "glcm_MCC",
    "shape_Maximum2DDiameterColumn",
    "shape_Maximum2DDiameterRow",
    "shape_Maximum2DDiameterSlice",
}
CT = {
    "voxel_mm": (2, 2, 2),
    "grid_alignment": "centre",
    "interpolation": "linear",
    "mask_interpolation": "linear",
    "rounding": "nearest",
}
C = {"resegment": "absolute", "resegment_range": (-1000, 400), "bin_width": 25}
CONFIGURATIONS = {
    "digital_phantom": {"bin_width": 1},
    "config_C": CT | C | {"bins_from_range": True},
    "config_D": CT | {"resegment": "sigma", "resegment_range": (-3, 3), "bin_count": 32},
}


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def phantom(reference, name):
    if name == "digital_phantom":
        folder = reference / "ibsi_1_digital_phantom"
        image = sitk.ReadImage(folder / "nifti/image/phantom.nii.gz")
    else:
        folder = reference / "ibsi_1_ct_radiomics_phantom"
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "dicom/image"))
        image = sitk.ReadImage(files)
    image, mask = from_itk(image), from_itk(sitk.ReadImage(folder / "nifti/mask/mask.nii.gz"))
    return image, mask.with_array(mask.array > 0).on(image.grid).array


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_every_tabulated_feature_is_within_tolerance(reference, name, merged):
    tags = {
        row["pyradiomics"]: row["ibsi_tag"] for row in rows(reference / "pyradiomics-to-ibsi.csv")
    }
    tags |= MORE_TAGS
    table = rows(reference / f"ibsi-values/ibsi_1_reference_values_{name}.csv")
    by_tag = {row["tag"]: row for row in table}
    settings = CONFIGURATIONS[name] | {"ibsi_moments": True, "merge_directions": merged}

    features = ours(*phantom(reference, name), only={"original"}, **settings)

    compared, misses = set(), {}
    for feature, value in features.items():
        feature = feature.removeprefix("original_")
        if feature in NOT_IN_IBSI:
            continue
        tag = tags[feature].split("|")[0]
        row = by_tag[tag]
        if merged and tag.endswith("_3D_avg"):
            row = by_tag[tag.removesuffix("avg") + "comb"]
        expected, tolerance = float(row["reference value"]), float(row["tolerance"])
        compared.add(feature)
        # The tables have three significant figures, which matters where the tolerance is 0.
        if abs(value - expected) > tolerance and float(f"{value:.3g}") != expected:
            misses[feature] = (value, expected, tolerance)
    assert not misses
    assert len(compared) == 102


def test_codes_agree_with_another_librarys(reference):
    theirs = {
        row["pyradiomics"]: row["pictologics"][-4:]
        for row in rows(reference / "pyradiomics-to-ibsi.csv")
        if row["pictologics"] and not row["pyradiomics"].startswith("firstorder")
    }
    theirs["glszm_SmallAreaEmphasis"] = "5QRC"  # As in DICOM PS3.16; that library has P001.
    assert {name: code_of(f"original_{name}").value for name in theirs} == theirs


def test_each_code_is_used_once_and_never_for_a_filtered_image():
    assert len({code_of(f"original_{name}").value for name in KEYWORDS}) == len(KEYWORDS)
    assert code_of("original_glcm_JointEntropy")[:2] == ("TU9B", "IBSI")
    assert code_of("wavelet-LLH_glcm_JointEntropy") is None
