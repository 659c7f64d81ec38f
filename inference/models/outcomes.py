"""What the models of each route predict."""

from __future__ import annotations

from inference.models.bundle import Outcome

OUTCOMES = {
    "lymphoma": Outcome(
        label="progression within 2 years", positive="high risk", negative="low risk"
    ),
    "amyloid": Outcome(label="amyloid positivity", positive="positive", negative="negative"),
    "spine-mr": Outcome(label="myeloma", positive="myeloma", negative="metastasis"),
    "sinonasal-mr": Outcome(label="melanoma", positive="melanoma", negative="lymphoma"),
}
ASSUMPTIONS = {
    "lymphoma": "assumes untreated DLBCL",
    "spine-mr": "assumes that the lesion is myeloma or a metastasis",
    "sinonasal-mr": "assumes that the lesion is melanoma or lymphoma",
}
