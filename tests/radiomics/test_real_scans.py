import pytest

from inference.loading.files import case_from_files
from inference.radiomics.pipeline import run
from inference.routing.settings import RoutingSettings
from reporting.capture import draw
from tests.radiomics.test_pipeline import SETTINGS, bundle_of, failures, values
from tests.radiomics.test_pyradiomics import assert_match


@pytest.fixture(scope="module")
def sarcoma(testdata):
    return case_from_files([testdata("mr-sarcoma")], "mr", None, RoutingSettings())


def test_each_lesion_has_features_of_both_sequences_and_a_probability(sarcoma):
    bundle = bundle_of("t1_wavelet-LLH_glcm_Idn", "t2fs_log-sigma-3-0-mm-3D_firstorder_Mean")
    found = run(sarcoma, SETTINGS, [bundle])
    assert len(found) == len({contour.name for contour in sarcoma.contours})
    for findings in found:
        drawings = [sarcoma.contours[place] for place in findings.contours_used]
        assert {(d.name, d.drawn_on) for d in drawings} == {
            (findings.subject, s) for s in ("t1", "t2fs")
        }
        assert len(findings.measurements) == 2 + 2 * 107 + 2
        assert 0 < findings.predictions[0].value < 1
        assert not failures(findings)
        assert len(draw(findings)) == 1


def test_the_report_holds_pyradiomics_values(sarcoma, pyradiomics):
    findings = run(sarcoma, SETTINGS, [])[0]
    for contour in (sarcoma.contours[place] for place in findings.contours_used):
        prefix = f"{contour.drawn_on}_"
        reported = {
            n.removeprefix(prefix): v
            for n, v in values(findings).items()
            if n.startswith(prefix) and "_shape_" not in n
        }
        image = sarcoma.volumes[contour.drawn_on]
        assert_match(
            reported, pyradiomics.prepare(image, contour.mask.array, shape=False, binCount=32)()
        )
