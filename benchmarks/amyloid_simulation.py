"""Prints the error of SUVR on simulated amyloid scans."""

from pathlib import Path
from typing import Annotated

import typer

from tests.support.amyloid_simulation import (
    POPULATIONS,
    Sources,
    ailing_trials,
    outcome,
    phantom_trials,
    real_trials,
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


if __name__ == "__main__":
    typer.run(main)
