import pytest

from inference.dicom.roi import ContourFacts, Roi


def lesions(*rois, names=()):
    """Return the names of the lesions among ROIs, each given as (name, kind, code, automatic)."""
    facts = ContourFacts(tuple(Roi(n, *roi) for n, roi in enumerate(rois, 1)), (), (), "")
    return [roi.name for roi in facts.lesions(names)]


@pytest.mark.parametrize(
    "roi",
    [
        *zip(["GTV", "GTVp", "gtv_n2", "GTV-1", "GTV 1+2", "PET-GTV", "Tumour", "Läsion 3"]),
        *zip(["Liver lesion", "Vertebral body metastasis", "Counted lesions", "TMTV"]),
        *zip(["Tumeur", "Lesión", "Lesão", "Laesion", "Métastase", "Raumforderung", "Glioma"]),
        *zip(["Опухоль", "肿瘤1", "종양", "Tumor without edema", "Tumor incl. necrosis", "Masse"]),
        ("GTV_Mass", "ORGAN"),
        ("Left neck", "GTV"),
        ("Segment_2", "Neoplasm, Primary"),
        ("A", "", "M-01100"),
    ],
)
def test_lesions(roi):
    assert lesions(roi, ("Body", "EXTERNAL")) == [roi[0]]


@pytest.mark.parametrize(
    "roi",
    [
        *zip(["BODY", "External", "Liver", "Parotid_L", "LN_Neck_II", "Tumor bed", "Lungs-GTV"]),
        *zip(["Brain minus GTV", "GTV+5mm", "Peritumoral", "Non-tumor", "Liver reference"]),
        *zip(["Tumor-free marrow", "Liver minus tumor", "Liver_noGTV", "Esophagus-GTV"]),
        *zip(["Tumor + edema", "Tumor with oedema", "Œdème tumoral", "Tumornekrose", "Masseter"]),
        ("GTV_Edema", "GTV"),
        ("Ödem", "GTV"),
        ("PTV_tumor", "GTV"),
        ("Tumour", "CTV"),
        ("ITV", ""),
        ("Liver", "GTV"),
        ("ROI 1", "EXTERNAL"),
        ("ROI 1", "ORGAN"),
        ("Segment 1", "Kidney"),
        ("Segment 1", "Edema"),
        ("Segment 1", "Tissue", "", True),
        ("Set aside as physiological", "Lesion"),
        ("Doubtful lesions", "Lesion"),
    ],
)
def test_what_is_never_a_lesion_even_alone(roi):
    assert lesions(roi) == []


def test_an_unnamed_segment_counts_only_alone():
    assert lesions(("Segment_1", "Tissue")) == ["Segment_1"]
    assert lesions(("", "")) == [""]
    assert lesions(("Segment_1",), ("Segment_2",)) == []
    assert lesions(("Segment_1",), ("GTV",)) == ["GTV"]


def test_a_site_adds_names_but_not_margins():
    rois = zip(["Herd 1", "herd [2]", "Herd PTV", "Liver"])
    assert lesions(*rois, names=["HERD ?", "Herd [2]", "Herd P*"]) == ["Herd 1", "herd [2]"]
