"""Prints the error of SUVR on simulated amyloid scans."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from tests.support.amyloid_simulation import (
    POPULATIONS,
    Sources,
    ailing_trials,
    outcome,
    phantom_trials,
    real_trials,
    repeated_scans,
    summary,
)


def main(
    testdata: Annotated[Path, typer.Option(envvar="DICOM_NODE_TESTDATA")],
    seed: int = 0,
    count: int = 100,
) -> None:
    print("real:", summary(map(outcome, real_trials(testdata / "amyloid", seed, count))))
    print("phantom:", summary(map(outcome, phantom_trials(seed, count))))
    sources = Sources(testdata / "amyloid")
    for name, kind in POPULATIONS.items():
        print(f"{name}:", summary(map(outcome, ailing_trials(sources, seed, count, kind))))
    for fall, noise in ((0, 0.05), (0, 0.12), (50, 0.05)):
        errors = np.abs(list(repeated_scans(sources, seed, count // 2, fall, noise)))
        aligned, plain = np.percentile(errors, 95, axis=0)
        print(
            f"scanned twice, fall {fall}, noise {noise}: {(errors[:, 0] < 3).sum()} of "
            f"{len(errors)} pairs within 3 Centiloids; 95% within {aligned:.1f}, or {plain:.1f} "
            "by plain subtraction"
        )


if __name__ == "__main__":
    typer.run(main)
