from dataclasses import replace
from io import BytesIO

import highdicom
import numpy as np
import pytest
from pydicom.sr.codedict import codes as standard

import reporting
from inference.findings import Code, Conclusion, Focus, FocusState, Lesion, Measurement
from inference.imaging.source import Source
from inference.imaging.volume import Grid
from reporting.dicom import codes
from tests.reporting.samples import (
    GRID,
    ISSUE,
    PREDICTION,
    blob,
    build,
    errors,
    findings_on,
    image,
    items,
    only,
    read,
    source_of,
    texts,
)


def report(findings=None, **options):
    return read(only(build(findings, **options), "sr"))


def test_highdicom_reads_it_as_tid_1500():
    sr = highdicom.sr.srread(BytesIO(only(build(), "sr").data))
    assert (sr.CompletionFlag, sr.VerificationFlag) == ("COMPLETE", "UNVERIFIED")
    whole, model = sr.content.get_image_measurement_groups()
    tmtv, peak = whole.get_measurements()
    assert (tmtv.name.value, tmtv.value, tmtv.unit.value) == ("tmtv_ml", 62.91234567, "mL")
    assert (peak.name, peak.unit.value) == (standard.DCM.Suvbw, "g/ml{SUVbw}")
    assert peak.derivation == standard.DCM.PeakValueWithinROI
    (probability,) = model.get_measurements(standard.DCM.Probability)
    assert (probability.value, probability.unit.value) == (pytest.approx(34.2), "%")
    (lesion,) = sr.content.get_volumetric_roi_measurement_groups()
    assert (lesion.tracking_identifier, lesion.finding_type) == ("Lesion 1", standard.SCT.Lesion)
    assert lesion.get_measurements()[0].value == 12.5
    (observer,) = sr.content.get_observer_contexts()
    assert observer.observer_identifying_attributes.uid == ISSUE.device_uid


def test_a_lesions_point_is_where_highdicom_places_it():
    (region,) = items(report(), "Source of Measurement")
    assert (
        region.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID == "1.2.3.4.3"
    )
    to_patient = highdicom.spatial.ImageToReferenceTransformer(
        image_position=(-10, 20, -294), image_orientation=(1, 0, 0, 0, 1, 0), pixel_spacing=(2, 2.5)
    )
    point = to_patient(np.array([region.GraphicData]))[0]
    assert point == pytest.approx(findings_on().lesions[0].point_lps)


def test_a_point_in_an_enhanced_source_names_its_frame():
    source = source_of(image(), enhanced=True)
    sr = read(only(reporting.build(findings_on(), image(), source, ISSUE), "sr"))
    (region,) = items(sr, "Source of Measurement")
    assert region.ContentSequence[0].ReferencedSOPSequence[0].ReferencedFrameNumber == 7
    series, _ = sr.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert len(series.ReferencedSOPSequence) == 1


def test_a_point_outside_the_images_is_not_moved_into_them():
    lesion = Lesion("Far", tuple(GRID.to_patient((-1, 2, 2))), ())
    assert items(report(findings_on(lesions=(lesion,))), "Source of Measurement") == []


def test_each_lesion_names_its_segment_after_empty_ones_are_left_out():
    (lesion,), (segment,) = findings_on().lesions, findings_on().segments
    far = segment.mask.with_array(np.roll(segment.mask.array, 4, axis=0))
    empty = far.with_array(np.zeros(GRID.shape, bool))
    segments = (replace(segment, label="Empty", mask=empty), replace(segment, label="B", mask=far))
    lesions = (lesion, replace(lesion, name="Lesion 2", segment="B"))
    results = build(findings_on(lesions=lesions, segments=(*segments, segment)))
    sr, seg = highdicom.sr.srread(BytesIO(only(results, "sr").data)), read(only(results, "seg"))
    first, second = sr.content.get_volumetric_roi_measurement_groups()
    assert [g.referenced_segment.referenced_segment_numbers for g in (first, second)] == [[2], [1]]
    assert first.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
    assert first.referenced_segment.source_series_for_segmentation.value == "1.2.3.4"
    assert first.tracking_uid == seg.SegmentSequence[1].TrackingUID
    assert seg.SOPInstanceUID in [uids[2] for uids in sr.get_evidence()]


def test_every_group_has_a_point_and_a_tracking_uid_of_its_own():
    (lesion,) = findings_on().lesions
    foci = tuple(
        Focus(2, f"Not counted: {state}", state, lesion.point_lps, lesion.measurements)
        for state in (FocusState.SMALL, FocusState.SET_ASIDE)
    )
    lesions = (lesion, lesion, Lesion("Far", (0, 0, 9000), ()))
    groups = items(
        report(findings_on(measurements=(), lesions=lesions, foci=foci)), "Measurement Group"
    )
    names = [texts(group, "Tracking Identifier")[0] for group in groups]
    assert names == ["FDG PET", "pet-model", "Lesion 1", "Lesion 1", "Far", "Not counted: small"]
    assert all(any(each.value == "SCOORD" for each in group.iterall()) for group in groups)
    assert len({items(group, "Tracking Unique Identifier")[0].UID for group in groups}) == 6


def test_the_label_of_the_whole_scan_tells_of_failed_checks():
    for checks, warnings in (((), []), (findings_on().checks, ["1 failed check, see the capture"])):
        whole = items(report(findings_on(checks=checks)), "Measurement Group")[0]
        assert texts(whole, "Comment") == ["FDG PET", *warnings]


def test_a_report_on_one_lesion_has_all_its_numbers_in_that_lesions_group():
    sr = highdicom.sr.srread(BytesIO(only(build(findings_on(subject="Lesion 1")), "sr").data))
    (lesion,) = sr.content.get_volumetric_roi_measurement_groups()
    assert [each.value for each in lesion.get_measurements()] == [62.91234567, 6.94, 12.5]
    whole, model = items(sr, "Measurement Group")
    assert items(whole, "Source of Measurement")
    assert not items(model, "Source of Measurement")


def test_numbers_that_share_a_code_are_named_apart():
    (peak,) = items(report(), "SUVpeak")
    assert peak.ConceptNameCodeSequence[0].CodeValue == standard.DCM.Suvbw.value
    assert texts(peak, "Tracking Identifier") == ["suv_peak"]


def test_trunk_and_legs_each_get_a_seg_and_their_own_points(program, tmp_path):
    grid = Grid.axial((4, 10, 10), (3, 4, 4), (-10, 20, -312))
    header = image(grid, SeriesInstanceUID="1.2.3.9")
    frames = tuple(
        replace(f, sop_uid=f"1.2.3.9.{k}") for k, f in enumerate(source_of(header, grid).frames)
    )
    source = replace(source_of(image()), joined=(Source(grid, frames, lambda _: header),))
    (lesion,), (segment,) = findings_on().lesions, findings_on().segments
    findings = findings_on(
        lesions=(lesion, replace(lesion, name="Leg", point_lps=tuple(grid.to_patient((1, 2, 3))))),
        segments=(segment, replace(segment, label="Leg", mask=blob(grid))),
    )
    results = reporting.build(findings, image(), source, replace(ISSUE, with_rtstruct=True))
    assert errors(results, program, tmp_path) == []
    assert len({each.series_uid for each in results}) == len(results) == 6
    segs = [read(each) for each in results if each.kind == "seg"]
    assert [s.ReferencedSeriesSequence[0].SeriesInstanceUID for s in segs] == ["1.2.3.4", "1.2.3.9"]
    assert [seg.SeriesDescription for seg in segs] == ["AI fdg SEG", "AI fdg SEG part 2"]
    leg = items(read(only(results, "sr")), "Measurement Group")[-1]
    referenced = [
        each.value for each in leg.iterall() if each.keyword == "ReferencedSOPInstanceUID"
    ]
    assert referenced == [segs[1].SOPInstanceUID, "1.2.3.9.1"]


def test_the_algorithm_is_named_twice_with_equal_values():
    sr = report()
    (equipment,) = sr.ContributingEquipmentSequence
    assert equipment.PurposeOfReferenceCodeSequence[0].CodeValue == "109102"
    assert texts(sr, "Algorithm Name") == [equipment.ManufacturerModelName] == ["dicom-node"]
    assert texts(sr, "Algorithm Version") == [equipment.SoftwareVersions] == ["1.2.3"]
    assert texts(sr, "Algorithm Manufacturer") == [equipment.Manufacturer]
    assert items(sr, "Device Observer UID")[0].UID == equipment.DeviceUID == "2.25.7"


def test_a_revision_names_the_report_before_it(program, tmp_path):
    first = build()
    references = tuple(each.reference for each in first)
    second = build(issue=replace(ISSUE, uid_seed="next", revision=2, supersedes=references))
    sr = read(only(second, "sr"))
    (series,) = sr.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.SeriesInstanceUID == only(first, "sr").series_uid != sr.SeriesInstanceUID
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == only(first, "sr").sop_uid
    assert texts(sr, "Revision") == ["Revision 2, supersedes revision 1"]
    assert errors(second, program, tmp_path) == []


def test_checks_conclusions_and_notices():
    sr = report()
    assert texts(sr, "Failed check") == ["Uptake time: 92 min"]
    assert texts(sr, "Passed check") == ["Coverage"]
    assert [each.ConceptCodeSequence[0].CodeValue for each in items(sr, "Status")] == ["10828004"]
    assert texts(sr, "Notice") == ["Automatic, not reviewed; research use, not a medical device"]


def test_a_score_is_no_probability_and_a_demonstration_says_so():
    score = replace(PREDICTION, calibrated=False, demonstration=True, warnings=("Age is high",))
    sr = report(findings_on(predictions=(score,)))
    assert items(sr, "Probability") == []
    assert (
        items(sr, "Model score, not calibrated")[0].MeasuredValueSequence[0].NumericValue == 0.342
    )
    assert (texts(sr, "Model version"), texts(sr, "Warning")) == (["2.1"], ["Age is high"])
    assert any(text.startswith("DEMONSTRATION") for text in texts(sr, "Notice"))


def test_every_private_scheme_in_use_is_declared():
    own = Conclusion("kind", "Kind", "of its own", Code("k1", "99OTHER", "Own"))
    sr = report(findings_on(conclusions=(own,)))
    declared = {each.CodingSchemeDesignator for each in sr.CodingSchemeIdentificationSequence}
    used = {e.value for i in sr.ContentSequence for e in i.iterall() if e.tag == 0x00080102}
    assert declared == {scheme for scheme in used if scheme.startswith("99")}
    assert declared == {"99DICOMNODE", "99OTHER"}


def test_features_that_share_a_code_stay_distinct(program, tmp_path):
    mean = Code("Q4LE", "IBSI", "Mean intensity")
    features = tuple(
        Measurement(f"t1_band{n}_firstorder_Mean", f"Band {n}", n / 7e5, code=mean, shown=False)
        for n in range(300)
    )
    results = build(findings_on(measurements=features))
    values = {
        texts(each, "Tracking Identifier")[0]: float(each.MeasuredValueSequence[0].NumericValue)
        for each in items(read(only(results, "sr")), "Mean intensity")
    }
    assert values == pytest.approx({each.name: each.value for each in features}, rel=1e-5)
    assert errors(results, program, tmp_path) == []


def test_our_standard_codes_are_in_pydicoms_dictionary():
    ours = [*vars(codes).values(), *codes.PROCEDURES.values()]
    for scheme in ("DCM", "SCT", "LN"):
        known = {
            (each.value, each.meaning.removesuffix(" (attribute)"))
            for each in getattr(standard, scheme).concepts.values()
        }
        used = {(c.value, c.meaning) for c in ours if isinstance(c, Code) and c.scheme == scheme}
        assert used
        assert used <= known
