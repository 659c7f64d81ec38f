"""Trains each network on phantoms through the commands, and tests it on unseen ones.

    python -m benchmarks.network_training FOLDER [RECIPE...]

FOLDER keeps the studies and their features for the next run. The phantoms' classes are far apart,
so this shows that the recipes learn, and says nothing of accuracy on patients.
"""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from dicom_node.demo.bundles import phantom
from dicom_node.demo.writer import to_dicom
from inference.case import CT
from inference.tabular.tables import Value, read_table, write_table
from inference.training.recipes.book import find_recipe

TRAINING_CASES, TEST_CASES = 36, 18
LEAST_AUC = 0.9
SHORT = {
    "mip-cnn": ("--lesion-epochs", "2", "--epochs", "4", "--learning-rate", "0.001"),
    "inception3d": ("--epochs", "4"),
    "resnet3d": ("--epochs", "4"),
    "vgg3d": ("--epochs", "4"),
}


def features(route: str, folder: Path) -> Path:
    """Write and measure a route's phantoms, a third of them positive, and return their table."""
    rows: list[dict[str, Value]] = []
    for seed in range(TRAINING_CASES + TEST_CASES):
        name, positive = f"{seed:03}", seed % 3 == 0
        if not (folder / name).exists():
            _write_study(route, seed, positive, folder / name)
        split = "train" if seed < TRAINING_CASES else "test"
        rows.append({"id": name, "dicom": name, "label": int(positive), "split": split})
    write_table(folder / "cohort.csv", list(rows[0]), rows)
    _run(folder, "features", "cohort.csv", "--route", route, "--out", "features.csv")
    return folder / "features.csv"


def trial(recipe: str, table: Path) -> bool:
    """Train, validate and serve one recipe, and return whether all three went well."""
    folder = table.parent / recipe
    folder.mkdir(exist_ok=True)
    _run(folder, "train", recipe, table, "--out", "trained", "--name", recipe, *SHORT[recipe])
    _run(folder, "validate", table, "trained", "--out", "validation")
    _run(folder, "models", "add", "trained", "--replace")
    card = json.loads(_run(folder, "models", "show", recipe, "--json"))["card"]

    case = read_table(folder / "validation" / "predictions.csv").rows[0]
    route = find_recipe(recipe)[0].name
    _run(folder, "analyze", table.parent / case["id"], "--route", route, "--out", "served")
    (findings,) = json.loads((folder / "served" / "findings.json").read_text())
    served, validated = findings["predictions"][0]["value"], case.value(f"predicted_{recipe}")
    print(
        f"{recipe}: cross-validated AUC {card['cv_auc']:.3f} ± {card['cv_auc_sd']:.3f}, held-out "
        f"{card['held_out_auc']:.3f} on {card['held_out_cases']} cases; "
        f"served {served!r}, validated {validated!r}",
        flush=True,
    )
    return card["held_out_auc"] > LEAST_AUC and abs(served - validated) < 1e-6


def _write_study(route: str, seed: int, positive: bool, folder: Path) -> None:
    """Write a phantom's PET as DICOM files, whole or not at all."""
    case = phantom(route, seed, positive)
    case = replace(case, volumes={key: one for key, one in case.volumes.items() if key != CT})
    partial = folder.with_name("partial")
    partial.mkdir(parents=True, exist_ok=True)
    for number, instance in enumerate(to_dicom(case, seed)):
        instance.save_as(partial / f"{number}.dcm", enforce_file_format=True)
    partial.rename(folder)


def _run(folder: Path, *arguments: str | Path) -> str:
    command = [sys.executable, "-m", "dicom_node", *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, text=True)


if __name__ == "__main__":
    root, recipes = Path(sys.argv[1]).resolve(), sys.argv[2:] or list(SHORT)
    routes = {recipe: find_recipe(recipe)[0].name for recipe in recipes}
    tables = {route: features(route, root / route) for route in dict.fromkeys(routes.values())}
    passed = [trial(recipe, tables[route]) for recipe, route in routes.items()]
    sys.exit(not all(passed))
