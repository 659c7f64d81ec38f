"""The route `pet`, which measures a PET of any tracer in a reader's or a segmenter's regions."""

from inference.burden.settings import BurdenSettings
from inference.case import CT
from inference.pipeline import EARLIER_SCAN, BodyRegion, InputRole, Need, Route

ANY_PET = Route(
    name="pet",
    title="PET tumour burden",
    modality="PT",
    module="inference.burden.pipeline",
    section="pet",
    settings=BurdenSettings,
    replaces="fdg",
    needs_suv=True,
    body_region=BodyRegion.WHOLE_BODY,
    contours=Need.OPTIONAL,
    takes_corrections=True,
    inputs={CT: InputRole.BACKDROP, EARLIER_SCAN: InputRole.PRIOR},
    recipes="inference.training.recipes.outlined_pet:BOOK",
)
ROUTES = (ANY_PET,)
