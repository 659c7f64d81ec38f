import csv
import random
from pathlib import Path

import pytest

from inference.dicom.mr.sequence import MrParameters, recognise

# Model-labelled from the description alone; `row` counts from 0 in mr-headers/descriptions.csv.
LABELS = Path(__file__).with_name("mr_description_labels.csv")
BIDS = {"T1w": "t1", "T2w": "t2", "dwi": "dwi", "T2star": "other"}


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def spin_echo(tr, te, **rest):
    return MrParameters(scanning_sequence="SE", repetition_ms=tr, echo_ms=te, **rest)


def gradient_echo(tr, te, flip, **rest):
    return MrParameters(scanning_sequence="GR", repetition_ms=tr, echo_ms=te, flip_deg=flip, **rest)


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        (spin_echo(550, 11), "t1"),
        (spin_echo(550, 11, contrast_agent="Dotarem"), "t1c"),
        (spin_echo(550, 11, contrast_agent="NONE"), "t1"),
        (spin_echo(550, 11, scan_options="FS"), "t1"),
        (spin_echo(2200, 24, inversion_ms=860), "t1"),  # T1 FLAIR
        (spin_echo(4000, 100), "t2"),
        (spin_echo(4000, 100, contrast_agent="Dotarem"), "t2"),
        (spin_echo(700, 90), "t2"),  # Single shot
        (spin_echo(4000, 100, scan_options="SAT_GEMS\\FSA_GEMS"), "t2"),
        (spin_echo(4000, 100, scan_options="PFP\\FS"), "t2fs"),
        (spin_echo(4000, 80, image_type="DERIVED\\PRIMARY\\DIXON\\WATER"), "t2fs"),
        (spin_echo(4000, 80, image_type="DERIVED\\PRIMARY\\DIXON\\FAT"), "other"),
        (spin_echo(3500, 40, inversion_ms=160), "t2fs"),  # STIR
        (spin_echo(9000, 120, inversion_ms=2500), "other"),  # FLAIR
        (spin_echo(3000, 25, scan_options="FS"), "other"),  # Proton density
        (spin_echo(1500, 45), "other"),
        (spin_echo(5000, 70, b_value=800), "dwi"),
        (spin_echo(5000, 70, b_value=800, image_type="DERIVED\\PRIMARY\\DIFFUSION\\ADC"), "adc"),
        (spin_echo(5000, 70, b_value=800, image_type="DERIVED\\PRIMARY\\DIFFUSION\\FA"), "other"),
        (spin_echo(5000, 70, echo_planar="YES"), "other"),
        (gradient_echo(4.5, 2, 10), "t1"),
        (gradient_echo(2300, 3, 9, inversion_ms=900), "t1"),  # MPRAGE
        (gradient_echo(600, 14, 30), "other"),  # T2*
        (gradient_echo(3.6, 1.8, 60), "other"),  # Balanced
        (gradient_echo(35, 3, 6), "other"),
        (gradient_echo(4.5, 2, 10, image_type="DERIVED\\PRIMARY\\SUB"), "other"),
        (MrParameters(acquisition_contrast="STIR"), "t2fs"),
        (MrParameters(protocol_name="t1_tse_sag"), "t1"),
        (MrParameters(), "other"),
    ],
)
def test_parameters_alone(parameters, name):
    assert recognise(parameters, "").name == name


@pytest.mark.parametrize(
    ("parameters", "description", "name"),
    [
        (spin_echo(4000, 100), "Sag T1", "t2"),
        (spin_echo(550, 11), "Sag T2", "t1"),
        (spin_echo(9000, 120, inversion_ms=2500), "Ax T2", "other"),
        (spin_echo(4000, 100), "Sag T2 FS", "t2fs"),
        (spin_echo(3000, 45), "Sag T2 FS", "t2fs"),
        (spin_echo(550, 11, contrast_agent="Gadovist"), "Ax T1 pre", "t1"),
        (spin_echo(550, 11), "Ax T1 +C", "t1c"),
        (spin_echo(1000, 80), "3-Plane Loc", "other"),
        (spin_echo(5000, 70), "DWI b800", "dwi"),
        (spin_echo(5000, 70, b_value=800), "Apparent Diffusion Coefficient (mm2/s)", "adc"),
        (spin_echo(5000, 70, b_value=800, image_type="ORIGINAL\\PRIMARY"), "DWI with ADC", "dwi"),
        (gradient_echo(4.5, 2, 10), "(901/4/81)-(901/4/1)", "other"),
    ],
)
def test_parameters_come_first_and_words_fill_in(parameters, description, name):
    assert recognise(parameters, description).name == name


DESCRIPTIONS = {
    "t1": [
        "t1_tse_sag nativ",
        "T1 sag ohne KM",
        "SAG T1 SANS GADO",
        "T1 axial sin contraste",
        "T1 senza mdc",
        "T1 TSE sag post op",
        "Ax T1 post nasal space",
        "Sag T1 post-chemo",
        "Sag T1 C+T spine",
        "T1 TSE 3min",
        "T1 sag 20 cm",
        "T1 FLAIR",
        "T1WI平扫",
        "Т1 без контраста",
    ],
    "t1c": [
        "t1_tse_tra_fs_KM",
        "AX T1 APRÈS INJECTION",
        "T1 con contraste",
        "T1 SPIR mdc",
        "T1 z kontrastem",
        "AxT1Post",
        "T1WI增强",
        "T1 造影",
        "Т1 с контрастом",
    ],
    "t2": ["AX T2 T1-T6", "sT2W_TSE", "T2 ax non fs", "T2 ohne Fettsättigung", "T2FSE", "Т2 cor"],
    "t2fs": ["t2_tirm_sag", "Sag STIR", "T2FS", "T2 SAT GRAS", "T2WI压脂", "T2 脂肪抑制"],
    "dwi": ["DIFUSIÓN", "Diffusione b1000", "resolve_tra_TRACEW", "拡散強調", "ДВИ"],
    "adc": ["ep2d_diff_ADC", "dADC", "Карта ИКД"],
    "other": ["", "Series 4", "T2* GRE", "T2 FLAIR", "T1 map", "eADC", "REST1", "T1-T2", "T1 dyn"],
}


@pytest.mark.parametrize(
    ("description", "name"),
    [(text, name) for name, texts in DESCRIPTIONS.items() for text in texts],
)
def test_descriptions_in_several_languages(description, name):
    assert recognise(MrParameters(), description).name == name


def parameters_of(row):
    def number(keyword):
        return float(row[keyword]) if row[keyword] else None

    return MrParameters(
        image_type=row["ImageType"],
        scanning_sequence=row["ScanningSequence"],
        scan_options=row["ScanOptions"],
        sequence_name=row["SequenceName"] or row["PulseSequenceName"],
        protocol_name=row["ProtocolName"],
        acquisition_contrast=row["AcquisitionContrast"],
        contrast_agent=row["ContrastBolusAgent"],
        repetition_ms=number("RepetitionTime"),
        echo_ms=number("EchoTime"),
        inversion_ms=number("InversionTime"),
        flip_deg=number("FlipAngle"),
        b_value=max((float(b) for b in row["b_values"].split("\\") if b), default=None),
    )


def test_series_that_their_authors_labelled(testdata):
    right = [
        recognise(parameters_of(row), row["SeriesDescription"]).name == BIDS[row["bids_suffix"]]
        for row in rows(testdata("mr-headers") / "series.csv")
        if row["bids_suffix"] in BIDS
    ]
    print(f"\nseries.csv: {sum(right)} of {len(right)}")
    assert len(right) == 313
    assert sum(right) >= 0.98 * len(right)


@pytest.mark.parametrize("seed", [6, 7])
def test_model_labelled_descriptions(testdata, seed):
    table = rows(testdata("mr-headers") / "descriptions.csv")
    labels = {int(row["row"]): row["sequence"] for row in rows(LABELS) if int(row["seed"]) == seed}
    assert set(labels) == set(random.Random(seed).sample(range(len(table)), 200))

    answers = {n: recognise(MrParameters(), table[n]["SeriesDescription"]).name for n in labels}
    mistakes = [answers[n] for n in labels if answers[n] != labels[n]]
    print(f"\ndescriptions.csv, seed {seed}: {len(labels) - len(mistakes)} of {len(labels)}")
    assert len(mistakes) <= 0.02 * len(labels)
    assert set(mistakes) <= {"other"}
