"""What a SEG or RTSTRUCT says that it holds, and which of that is a lesion."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from itertools import islice

from inference.dicom.elements import Elements, parse_moment

_MOST_ROIS = 2000
# SNOMED CT's and its legacy codes: lesion, mass, neoplasm (any, primary, secondary), nodule; GTV
_LESION_CODES = {
    *("52988006", "M-01100", "4147007", "M-03000", "108369006", "M-8FFFF", "86049000", "M-80003"),
    *("14799000", "M-80006", "27925004", "M-03010", "228791009", "R-429E0"),
}
_NEVER_CODES = {"79654002", "M-36300", "6574001", "M-54000"}  # Oedema, necrosis
_NEVER_KINDS = re.compile(
    r"external|avoidance|support|fixation|bolus|marker|isocenter|control|contrast agent"
    r"|(treated|irrad) volume|dose region|registration|brachy.*"
)
_NEVER = re.compile(
    r"^(set aside|doubtful)|[cip]tv|prv|edem|\b[oœ]dem|ne[ck]ros|peri ?(tum|lesion)"
    r"|(tumou?r|lesion) ?free|(\bnon?|minus|sub|excl[a-z]*|without) ?gtv"
    r"|\b(minus|excl[a-z]*|without) (tumou?r|lesion)"
    r"|(planning|clinical|internal) target|\b(margin|ring|shell|rim|bed|cavity|expan\w*|isodose"
    r"|normal|healthy|non? ?(tumou?r|lesion)|background|bg|reference|ref|blood ?pool|physio\w*)\b"
)
_LESION = re.compile(
    r"gtv|tum(ou?|eu)r|l(a?e|a)sion|lesao|neoplas|metasta|l[iy](mph|nf|mf)om|m[iy]elom|melanom"
    r"|sar[ck]om|[ck]ar[cz]inom|[ckz]ytom|blastom|gliom|meningiom|schwannom|papillom"
    r"|raumforderung|опухол|肿瘤|腫瘍|病灶|病変|종양"
    r"|\b(t?mtv|mass[ae]?|masa|mets?|nodul[eo]s?|cancer)\b"
)
# "Tumour without oedema" is the tumour.
_QUALIFIER = re.compile(
    r" (without|w o|excl[a-z]*|minus|no|ohne|sans) (o?edem|odem|ne[ck]ros)\w*"
    r"| (with|incl[a-z]*) ne[ck]ros\w*"
)
_ORGANS = (
    r"(body|external|skin|outline|patient|brain|brainstem|heart|liver|spleen|lungs?|kidneys?"
    r"|o?esophagus|trachea|stomach|mandible|chest ?wall"
    r"|bladder|bowel|rectum|aorta|mediastinum|bones?|muscle|parotids?|breasts?|(spinal ?)?cord)"
)
_ORGAN = re.compile(rf"((l|r|left|right|whole) )?{_ORGANS}( (l|r|left|right))?")
# AAPM TG-263 writes an organ without its tumour as `Lungs-GTV`. `GTV+5` has a margin.
_DERIVED = re.compile(rf"{_ORGANS}\w*\s*-[\s_]*gtv|gtv[a-z_ ]*\+\s*\d|\+\s*\d+\s*[mc]m")
_GENERIC = re.compile(
    r"((new|untitled|unnamed|seg|segment|segmentation|roi|voi|region|label|contour|structure"
    r"|mask|finding|none|tissue|undefined|unknown) ?)*"
)


class Meaning(Enum):
    LESION = auto()
    UNNAMED = auto()  # Such as "Segment 1"
    OTHER = auto()


@dataclass(frozen=True)
class Roi:
    number: int
    name: str
    kind: str = ""  # RTROIInterpretedType, or the meaning of the segment's type code
    code: str = ""
    automatic: bool = False
    frame_of_reference_uid: str = ""  # An RTSTRUCT can hold ROIs of several.

    @property
    def label(self) -> str:
        return self.name or f"ROI {self.number}"

    def meaning(self, lesion_names: Sequence[str] = ()) -> Meaning:
        """`lesion_names` are a site's own, in any case; `*` stands for any text."""
        name, kind = _QUALIFIER.sub("", _words(self.name)), _words(self.kind)
        if (
            _NEVER.search(name)
            or _NEVER.search(kind)
            or _NEVER_KINDS.fullmatch(kind)
            or _DERIVED.search(self.name.lower())
            or self.code in _NEVER_CODES
        ):
            return Meaning.OTHER
        if _LESION.search(name) or any(
            fnmatchcase(self.name.lower(), own.lower().replace("[", "[[]")) for own in lesion_names
        ):
            return Meaning.LESION
        if (_LESION.search(kind) or self.code in _LESION_CODES) and not _ORGAN.fullmatch(name):
            return Meaning.LESION
        if _GENERIC.fullmatch(name) and _GENERIC.fullmatch(kind) and not self.automatic:
            return Meaning.UNNAMED
        return Meaning.OTHER


@dataclass(frozen=True)
class ContourFacts:
    rois: tuple[Roi, ...]
    frame_of_reference_uids: tuple[str, ...]
    referenced_series_uids: tuple[str, ...]
    created: str  # ISO 8601, or ""

    def lesions(self, lesion_names: Sequence[str] = ()) -> tuple[Roi, ...]:
        """An unnamed ROI counts only if it is alone: beside others, it might be anything."""
        wanted = (Meaning.LESION, Meaning.UNNAMED) if len(self.rois) == 1 else (Meaning.LESION,)
        return tuple(roi for roi in self.rois if roi.meaning(lesion_names) in wanted)

    def has_lesion(self, lesion_names: Sequence[str] = ()) -> bool:
        return bool(self.lesions(lesion_names))


def quoted(rois: Sequence[Roi]) -> str:
    return ", ".join(f'"{roi.label}"' for roi in rois[:5]) + ", …" * (len(rois) > 5)


def read_seg_facts(elements: Elements) -> ContourFacts:
    rois = []
    for segment in islice(elements.items("SegmentSequence"), _MOST_ROIS):
        code = segment.item("SegmentedPropertyTypeCodeSequence")
        roi = Roi(
            segment.integer("SegmentNumber") or 0,
            segment.text("SegmentLabel"),
            code.text("CodeMeaning"),
            code.text("CodeValue"),
            segment.text("SegmentAlgorithmType") == "AUTOMATIC",
        )
        if roi.number:  # Zero is a label map's background.
            rois.append(roi)
    return ContourFacts(
        tuple(rois),
        _uids([elements], "FrameOfReferenceUID"),
        _uids(elements.items("ReferencedSeriesSequence"), "SeriesInstanceUID"),
        _created(elements, "Content"),
    )


def read_rtstruct_facts(elements: Elements) -> ContourFacts:
    observations = {
        item.integer("ReferencedROINumber"): item
        for item in islice(elements.items("RTROIObservationsSequence"), _MOST_ROIS)
    }
    structures = list(islice(elements.items("StructureSetROISequence"), _MOST_ROIS))
    rois = []
    for structure in structures:
        number = structure.integer("ROINumber") or 0
        observation = observations.get(number, structure)
        code = observation.item("RTROIIdentificationCodeSequence")
        roi = Roi(
            number,
            structure.text("ROIName"),
            observation.text("RTROIInterpretedType") or code.text("CodeMeaning"),
            code.text("CodeValue"),
            structure.text("ROIGenerationAlgorithm") == "AUTOMATIC",
            structure.text("ReferencedFrameOfReferenceUID"),
        )
        rois.append(roi)
    frames = list(elements.items("ReferencedFrameOfReferenceSequence"))
    series = (
        item
        for frame in frames
        for study in frame.items("RTReferencedStudySequence")
        for item in study.items("RTReferencedSeriesSequence")
    )
    return ContourFacts(
        tuple(rois),
        _uids(structures, "ReferencedFrameOfReferenceUID")
        or _uids([*frames, elements], "FrameOfReferenceUID"),
        _uids(series, "SeriesInstanceUID"),
        _created(elements, "StructureSet"),
    )


def _uids(items: Iterable[Elements], keyword: str) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(item.text(keyword) for item in items)))


def _created(elements: Elements, own: str) -> str:
    """The latest date, since an editor may renew only some of those that it inherits."""
    moments = [
        parse_moment(elements.text(f"{what}Date"), elements.text(f"{what}Time"))
        for what in (own, "InstanceCreation", "Series")
    ]
    return max((moment.isoformat() for moment in moments if moment), default="")


def _words(text: str) -> str:
    """Without digits and the accents of Latin letters."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))
    return re.sub(r"[\W\d_]+", " ", unicodedata.normalize("NFC", plain)).strip()
