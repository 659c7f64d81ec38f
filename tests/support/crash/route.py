"""A route that only reports the patient's weight, so that the trial's time goes to the node."""

from inference.findings import Conclusion, Findings
from inference.pipeline import Route, Settings

ROUTES = (
    Route("scales", "Scales", "PT", __name__, "scales", Settings, replaces="fdg", tracers=("fdg",)),
)

# The other pipelines would load torch at each of the many starts of a worker.
Route.warm_up = lambda _: None


def run(case, settings, bundles):
    weight = Conclusion("weight", "Weight", f"weighs {case.pet.weight_kg:g} kg")
    return [Findings("scales", "Scales", conclusions=(weight,))]
