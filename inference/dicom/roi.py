"""Reads the list of ROIs of a SEG or RTSTRUCT, and tells which of them are lesions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from itertools import islice

from inference.dicom.elements import Elements, parse_moment
from inference.text.words import fold, spaced

_MOST_ROIS = 2000
# SNOMED CT's and its legacy codes: lesion, mass, neoplasm (any, primary, secondary), nodule; GTV
_LESION_CODES = {
    *("52988006", "M-01100", "4147007", "M-03000", "108369006", "M-8FFFF", "86049000", "M-80003"),
    *("14799000", "M-80006", "27925004", "M-03010", "228791009", "R-429E0"),
}
_NEVER_CODES = {"79654002", "M-36300", "6574001", "M-54000"}  # Oedema, necrosis
# The values of RTROIInterpretedType (3006,00A4) that are never a lesion
_NEVER_KINDS = re.compile(
    r"external|avoidance|support|fixation|bolus|marker|isocenter|control|contrast agent"
    r"|(treated|irrad) volume|dose region|registration|brachy.*"
)
# Names of margins, healthy tissue and what lies around a lesion, even if they also say "tumour"
_NEVER = re.compile(
    r"^(set aside|doubtful|not ?counted)|[cip]tv|prv|edem|\b[oœ]dem|ne[ck]ros|peri ?(tum|lesion)"
    r"|(tumou?r|lesion) ?free|(\bnon?|minus|sub|excl[a-z]*|without) ?gtv"
    r"|\b(minus|excl[a-z]*|without) (tumou?r|lesion)"
    r"|(planning|clinical|internal) target|\b(margin|ring|shell|rim|bed|cavity|expan\w*|isodose"
    r"|normal|healthy|non? ?(tumou?r|lesion)|background|bg|reference|ref|blood ?pool|physio\w*)\b"
)
# Words for a lesion, in English and several other languages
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
# Words by which readers take something back, and their words for uptake that is no tumour
_DENIAL = re.compile(
    r"\b(not|no (lesion|tumou?r)|benign|reactive|false|(exclud|ignor|delet|remov|drop)\w*)\b"
)
_HARMLESS = re.compile(
    rf"\b({_ORGANS}|(inflam|infect|urin|myocard)\w*|ureters?|colon|fat|injection"
    r"|art[ei]fact|noise)\b"
)
# The names in our own SEGs of a PET, today's and those of release 0.1.0, and those that amend one
_CORRECTION = re.compile(r"lesion|counted lesions|(not ?counted|avid part|set aside|doubtful)\b.*")
# The names that editors give to a new ROI
_GENERIC = re.compile(
    r"((new|untitled|unnamed|seg|segment|segmentation|roi|voi|region|label|contour|structure"
    r"|mask|finding|none|tissue|undefined|unknown) ?)*"
)


class Meaning(Enum):
    """What an ROI is taken to be, by its name, type and code."""

    LESION = auto()
    UNNAMED = auto()  # Such as "Segment 1"
    OTHER = auto()


@dataclass(frozen=True)
class Roi:
    """A region of interest as its object describes it: an RTSTRUCT's ROI or a SEG's segment."""

    number: int
    name: str
    kind: str = ""  # RTROIInterpretedType, or the meaning of the segment's type code
    code: str = ""  # The CodeValue of its type
    automatic: bool = False  # A program drew it without a reader.
    frame_of_reference_uid: str = ""  # An RTSTRUCT can hold ROIs of several.
    semiautomatic: bool = False  # A reader guided or corrected a program.
    program: str = ""  # The name of that program, if the object gives it

    @property
    def label(self) -> str:
        """The ROI's name, or its number if it has none."""
        return self.name or f"ROI {self.number}"

    @property
    def is_named_as_no_lesion(self) -> bool:
        """Whether the name is that of an organ, a margin, a reference or harmless uptake."""
        name = _QUALIFIER.sub("", _words(self.name))
        if _NEVER.search(name) or _DENIAL.search(name) or _DERIVED.search(fold(self.name)):
            return True
        return bool(_HARMLESS.search(name)) and not (_LESION.search(name) or "node" in name)

    def meaning(self, lesion_names: Sequence[str] = ()) -> Meaning:
        """Return whether the ROI is a lesion, is unnamed, or is something else.

        `lesion_names` are a site's own names for lesions, in any case; `*` stands for any text.
        """
        name, kind = _QUALIFIER.sub("", _words(self.name)), _words(self.kind)
        if (
            _NEVER.search(name)
            or _NEVER.search(kind)
            or _NEVER_KINDS.fullmatch(kind)
            or _DERIVED.search(fold(self.name))
            or self.code in _NEVER_CODES
        ):
            return Meaning.OTHER
        if _LESION.search(name) or any(
            fnmatchcase(fold(self.name), fold(own).replace("[", "[[]")) for own in lesion_names
        ):
            return Meaning.LESION
        if (_LESION.search(kind) or self.code in _LESION_CODES) and not _ORGAN.fullmatch(name):
            return Meaning.LESION
        if _GENERIC.fullmatch(name) and _GENERIC.fullmatch(kind) and not self.automatic:
            return Meaning.UNNAMED
        return Meaning.OTHER


@dataclass(frozen=True)
class ContourFacts:
    """What routing needs to know of a contour object, without its polygons or pixels."""

    rois: tuple[Roi, ...]
    frame_of_reference_uids: tuple[str, ...]
    referenced_series_uids: tuple[str, ...]
    created: str  # ISO 8601, or ""
    is_annotation: bool = False  # A presentation state or an SR. It counts only on request.

    def lesions(self, lesion_names: Sequence[str] = ()) -> tuple[Roi, ...]:
        """Return the ROIs that are lesions.

        An unnamed ROI counts only if it is alone: beside others, it might be anything.
        """
        wanted = (Meaning.LESION, Meaning.UNNAMED) if len(self.rois) == 1 else (Meaning.LESION,)
        return tuple(roi for roi in self.rois if roi.meaning(lesion_names) in wanted)

    def has_lesion(self, lesion_names: Sequence[str] = ()) -> bool:
        """Return whether any of the ROIs is a lesion."""
        return bool(self.lesions(lesion_names))

    @property
    def may_be_correction(self) -> bool:
        """Whether an ROI has one of the names by which a reader corrects the mask of a PET."""
        return any(_CORRECTION.fullmatch(_words(roi.name)) for roi in self.rois)


def quoted(rois: Sequence[Roi]) -> str:
    """Return the labels of the first five ROIs in quotation marks, for a message."""
    return ", ".join(f'"{roi.label}"' for roi in rois[:5]) + ", …" * (len(rois) > 5)


def read_seg_facts(elements: Elements) -> ContourFacts:
    """Return the segments of a Segmentation, and the images that it refers to."""
    rois = []
    for segment in islice(elements.items("SegmentSequence"), _MOST_ROIS):
        code = segment.item("SegmentedPropertyTypeCodeSequence")
        roi = Roi(
            segment.integer("SegmentNumber") or 0,
            segment.text("SegmentLabel"),
            code.text("CodeMeaning"),
            code.text("CodeValue"),
            segment.text("SegmentAlgorithmType") == "AUTOMATIC",
            semiautomatic=segment.text("SegmentAlgorithmType") == "SEMIAUTOMATIC",
            program=segment.text("SegmentAlgorithmName"),
        )
        if roi.number != (elements.integer("PixelPaddingValue") or 0):  # A label map's background
            rois.append(roi)
    return ContourFacts(
        tuple(rois),
        distinct_uids([elements], "FrameOfReferenceUID"),
        distinct_uids(elements.items("ReferencedSeriesSequence"), "SeriesInstanceUID"),
        latest_moment(elements, "Content"),
    )


def read_rtstruct_facts(elements: Elements) -> ContourFacts:
    """Return the ROIs of an RT Structure Set, and the images that it refers to."""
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
            structure.text("ROIGenerationAlgorithm") == "SEMIAUTOMATIC",
            structure.text("ROIGenerationDescription"),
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
        distinct_uids(structures, "ReferencedFrameOfReferenceUID")
        or distinct_uids([*frames, elements], "FrameOfReferenceUID"),
        distinct_uids(series, "SeriesInstanceUID"),
        latest_moment(elements, "StructureSet"),
    )


def distinct_uids(items: Iterable[Elements], keyword: str) -> tuple[str, ...]:
    """Return the values that the items have for a keyword, each once and in order."""
    return tuple(filter(None, dict.fromkeys(item.text(keyword) for item in items)))


def latest_moment(elements: Elements, own: str) -> str:
    """Return when an object was made, in ISO 8601. `own` starts its own date's keyword.

    The latest of its dates counts, since an editor may renew only some of those that it inherits.
    """
    moments = [
        parse_moment(elements.text(f"{what}Date"), elements.text(f"{what}Time"))
        for what in (own, "InstanceCreation", "Series")
    ]
    return max((moment.isoformat() for moment in moments if moment), default="")


def _words(text: str) -> str:
    """Return the folded words of a name, without its numbers: "GTV_1b" gives "gtv b"."""
    return spaced(re.sub(r"\d", " ", text))
