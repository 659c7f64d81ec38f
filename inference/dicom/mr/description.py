"""Reads an MR series' description, in the vendors' words and in several languages."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto

from inference.text.words import fold, word_pattern

_LONGEST_DESCRIPTION = 256  # The standard allows a description 64 characters.


class Weighting(Enum):
    """Names the property of tissue that an MR image mainly shows."""

    T1 = auto()
    T2 = auto()
    DIFFUSION = auto()
    ADC = auto()
    OTHER = auto()


class ContrastPhase(Enum):
    """Says when the images were taken, in relation to the injection of a contrast agent."""

    BEFORE = auto()
    AFTER = auto()
    BOTH = auto()


@dataclass(frozen=True)
class Description:
    """Holds what a series' description says. A field is None if the description is silent on it."""

    weighting: Weighting | None
    contrast: ContrastPhase | None
    is_by_product: bool  # A localizer, map or projection, whatever its parameters look like
    is_fat_suppressed: bool


_BY_PRODUCT = word_pattern(r"""
    locs?, locali[sz][a-z]*, [a-z]*scout[a-z]*, survey, surview, scano, smart brain, pilot, pos disp
    (3|three|tri) pl(ane?s?)?, reperage, ubersicht, centratura, cal, calib[a-z]*, ref scan, 定位
    s{0,2}subs?, s{0,2}subt(r[a-z]*)?, soustr[a-z]*, sottr[a-z]*, sustr[a-z]*, resta, \d\)-\(\d
    [a-z]?mips?, minip, pjn, projections?, tumble, screen (save|shot)[a-z]*, report, mask, colou?r
    (t1|t2|r1|r2|b0|b1|field) map[a-z]*, fat frac[a-z]*, fat only, ^fat(?! s), fat(?=:)
    m?dix.*(_f|fat)$, e adc, (?<=_)(exp|tensor), exponential, fa( map)?$, col fa
    fractional aniso[a-z]*, ser$, pe\d, slope, wash (in|out), ttp, mtt, r?cb[fv], k trans
    tof, mra, mrv, mrcp, angio[a-z]*, (test|care) bolus, bolus tra[a-z]*, smart prep, fluoro[a-z]*
    p?c?asl, bold, fmri, spectro[a-z]*, cine, mre, elasto[a-z]*, perf[a-z]*, pwi, dsc, 位置決め
""")
_ADC = word_pattern(r"[a-z]?adc[a-z]*, apparent diff[a-z]*, cda, икд, 表观[扩弥]散")
_DIFFUSION = word_pattern(r"""
    [a-z]*dwi[a-z]*, dw, dti, (adv)?dif+, dif+us[a-z]*, dyfuz[a-z]*, trace w?, resolve, ivim
    b [1-9]\d{1,3}(?!\d), дви, диффуз, [扩弥拡]散, 확산
""")
_OTHER_WEIGHTING = word_pattern(r"""
    t2 w? (\*.*|star), t2 w? (ffe|gre|fl\dd?|me\dd|hemo), gre t2, swi, swan, medic, merge, m ffe
    pdw?, pd fs, dp, proton[a-z]*, [a-z]*fiesta, tru e? fi(sp)?, fisp, ciss, ci3d, b [ft]fe, b? ssfp
""")
_FLUID_SUPPRESSED = word_pattern(r"[a-z]*flair, dark fluid, da fl")
# Words are often run together, as in AXT1FS; but POST1 and REST2 name no weighting.
_T = r"(?:(?<![a-z])t[-_\s]?|(?<![a-z])[desv]t|(?:ax|axi|sag|cor|tra|al|se|fs|\dd)t)"
_T1, _T2 = re.compile(_T + r"1(?!\d)"), re.compile(_T + r"2(?!\d)")
_BREATH_HOLD_T1 = word_pattern(r"[a-z]*vibe, lava, [es]{0,2}thrive, vibrant, fame, fl3d")
_T1_SEQUENCE = word_pattern(r"""
    mp2? rage, [a-z]*spgr, bravo, flash, fl2d, tfe, tfl, dual echo
    in (and )?(out|opp?), (in|out|opp?(osed)?)( of)? phase
""")
_T2_SEQUENCE = word_pattern(r"haste, ss fse, fr fse, ssh tse, [a-z]*stir[a-z]*, tirm")
_FAT_SAT = r"fs, fse fs, qfs, f/s, fat (sat|sup)[a-z]*, f sat, fett[a-z]*, sat (gras|grasa|graisse)"
_FAT_SUPPRESSED = word_pattern(rf"""
    {_FAT_SAT}, [a-z]*t2 w? fs(?!e)[a-z]*, spair, spir, chess, [a-z]*stir[a-z]*, tirm
    water, m?dix.*_w$, [压抑]脂, 脂肪抑制, 지방 억제, жиропод
""")
_WITHOUT = r"(non?|without|w/?o|ohne|sans|sin|sem|senza|zonder|bez|utan|без)"
_FAT_KEPT = word_pattern(rf"{_WITHOUT} ({_FAT_SAT.replace(', ', '|')})")
_AGENT = r"(c|ce|gd|gad[a-z]*|km|mdc|cte|iv|inj[a-z]*|[ck]ontr[a-z]*|con|контраст)"
_BEFORE = word_pattern(rf"""
    ({_WITHOUT}|pre|vor|voor|avant) {_AGENT}, pre(?! (op|sat)), nati[fv][a-z]*, plain, unenhanced
    basale?, w/?o, c-$, -c$, 平扫, 単純, 造影前
""")
_AFTER = word_pattern(r"""
    postx?(?! (foss|nasal|op|surg|biops|radi[aot]|chemo|treat|therap))
    post (c|con|contrast|gad[a-z]*|gd), pg, gd, gad, gado[a-z]*, ce, km, mdc
    cte, (?<!\d)(?<!\d\s)cm, inj[a-z]*, [ck]ontrast[a-z]*, w/ c, with con, контраст
    增强, 造影, 조영, arterial, art, portal, venous, (?<!no\s)delay[a-z]*, tardi[a-z]*
    dotarem, gada?o?vist, magnevist, multihance, prohance, omniscan, eovist, primovist
""")
_PLUS_AGENT = re.compile(r"\+\s?[ck](?![a-z])|(?<![a-z])c\+|\+$")
_LATER_PHASE = word_pattern(r"ph([2-9]|\d\d)(?!\d), [2-9](nd|rd|th) pass")
# In the name of a breath-hold T1 this is the time since the injection; elsewhere, a duration.
_ELAPSED = word_pattern(r"[a-z]*\d+ (min|sec)[a-z]*")
_DYNAMIC = word_pattern(r"dyn[a-z]*, dinam[a-z]*, dce, multi phase, mph, ph\d+, twist, disco, 动态")
# "T1-T6", "C7-T1" and "C+T" are levels of the spine.
_VERTEBRAE = re.compile(r"(?<![a-z])((?!t1 ?- ?t2(?!\d))[ct]\d\d? ?- ?[tl]\d\d?|c\+t(?![a-z0-9]))")


def read_description(text: str) -> Description:
    """Return what a description says of weighting, contrast agent and fat suppression."""
    text = _FAT_KEPT.sub(" ", _VERTEBRAE.sub(" ", _normalised(text)))
    rest, before = _BEFORE.subn(" ", text)
    after = bool(_AFTER.search(rest) or _PLUS_AGENT.search(rest))
    is_late = _LATER_PHASE.search(text) or (_ELAPSED.search(text) and _BREATH_HOLD_T1.search(text))
    contrast: ContrastPhase | None
    if bool(before) != after:
        contrast = ContrastPhase.AFTER if after else ContrastPhase.BEFORE
    elif is_late:
        contrast = ContrastPhase.AFTER
    else:
        contrast = ContrastPhase.BOTH if after or _DYNAMIC.search(text) else None
    return Description(
        weighting=_weighting(text),
        contrast=contrast,
        is_by_product=bool(_BY_PRODUCT.search(text)),
        is_fat_suppressed=bool(_FAT_SUPPRESSED.search(text)),
    )


def _normalised(text: str) -> str:
    """Return the text folded, with a space wherever `AxT1Post` or `T1WI增强` joins words."""
    spaced = re.sub(
        r"(?<=[a-z]{2})(?=[A-Z])|(?<=[!-~])(?=[\u3000-\ud7ff])", " ", text[:_LONGEST_DESCRIPTION]
    )
    return re.sub(r"т(?=[12])", "t", fold(spaced).strip())  # The first T is Cyrillic.


def _weighting(text: str) -> Weighting | None:
    """Return the weighting that a normalised description names, or None if it names none or two."""
    says_t1, says_t2 = bool(_T1.search(text)), bool(_T2.search(text))
    if _ADC.search(text):
        return Weighting.ADC
    if _DIFFUSION.search(text):
        return Weighting.DIFFUSION
    if _OTHER_WEIGHTING.search(text) or (_FLUID_SUPPRESSED.search(text) and not says_t1):
        return Weighting.OTHER
    if says_t1 and says_t2:
        return None
    if says_t1 or says_t2:
        return Weighting.T1 if says_t1 else Weighting.T2
    if _T2_SEQUENCE.search(text):
        return Weighting.T2
    return Weighting.T1 if _T1_SEQUENCE.search(text) or _BREATH_HOLD_T1.search(text) else None
