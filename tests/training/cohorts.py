"""Small tables with planted signals, and the commands that take them."""

import csv
import json
import subprocess
from pathlib import Path

import numpy as np
from scipy.special import expit
from typer.testing import CliRunner

from dicom_node.cli import build
from tests.conftest import missing


def command(*arguments):
    """Its standard output. An `InputError` comes through."""
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def results(*arguments):
    return json.loads(command(*arguments, "--json"))


def save(text, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def save_rows(rows, name="table.csv"):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return Path(name)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def lymphoma_rows(seed, count=150, sites=("North", "South")):
    """A table of PET features and follow-up, in which large tumours progress more often."""
    random, rows = np.random.default_rng(seed), []
    for case in range(count):
        tmtv_ml = float(np.exp(random.normal(5.5, 1.1)))
        progressed = random.random() < expit(1.3 * (np.log(tmtv_ml) - 6.2))
        rows.append(
            {
                "id": f"{seed}-{case:03}",
                "site": sites[case % len(sites)],
                "tmtv_ml": tmtv_ml,
                "suv_peak": random.uniform(6, 35),
                "dmax_bulk_mm": random.uniform(0, 600),
                "age": random.integers(25, 88),
                "stage": random.choice(["I", "II", "III", "IV"], p=(0.1, 0.1, 0.3, 0.5)),
                "ecog": random.integers(0, 4),
                "ldh_raised": random.choice(["yes", "no"]),
                "extranodal_sites": random.integers(0, 4),
                "progressed": "yes" if progressed else "no",
                "progression_months": random.integers(1, 24) if progressed else 40,
                "died": "yes" if progressed and random.random() < 0.5 else "no",
                "survival_months": random.integers(23, 25) if progressed else 40,
                "reference_tmtv_ml": tmtv_ml * random.normal(1, 0.08),
                "dice": random.uniform(0.7, 1),
            }
        )
    return rows


def radiomic_rows(seed, count=60, sequences=("t1", "t2"), features=12, shift=1.5):
    """The first feature of each sequence tells the classes apart. The others are noise."""
    random, rows = np.random.default_rng(seed), []
    for case in range(count):
        row = {"id": f"{seed}-{case:03}", "label": case % 2}
        for sequence in sequences:
            values = random.normal(size=features)
            values[0] += shift * row["label"]
            row |= {f"{sequence}_original_glcm_F{n}": value for n, value in enumerate(values)}
        rows.append(row)
    return rows


def censored_rows(seed, count):
    """Return rows with follow-up of 3 to 60 months, and each one's true risk at two years."""
    random = np.random.default_rng(seed)
    tmtv_ml = np.exp(random.normal(5.5, 1.1, count))
    risk = expit(0.8 * (np.log(tmtv_ml) - 5.5) - 0.92)
    # Most progressions come early, as in DLBCL.
    event_at = 24 * (random.exponential(size=count) / -np.log1p(-risk)) ** (1 / 0.8)
    last_seen = random.uniform(3, 60, count)
    rows = [
        {
            "id": f"{seed}-{case:04}",
            "tmtv_ml": tmtv_ml[case],
            "suv_peak": random.uniform(6, 35),
            "dmax_bulk_mm": random.uniform(0, 600),
            "age": random.integers(25, 88),
            "sex": random.choice(["F", "M"]),
            "ipi": int(np.clip(round(np.log(tmtv_ml[case]) - 3 + random.normal()), 0, 5)),
            "PFS (months)": min(event_at[case], last_seen[case]),
            "PFS event": int(event_at[case] <= last_seen[case]),
        }
        for case in range(count)
    ]
    return rows, risk


def printed_by_r(rscript, script, columns, folder):
    """Return the lines of numbers that an R script prints for a table, by their first word."""
    table = folder / "table.csv"
    np.savetxt(
        table,
        np.column_stack([*columns.values()]),
        delimiter=",",
        header=",".join(columns),
        comments="",
    )
    run = subprocess.run(
        [rscript, Path(__file__).with_name(script), table], capture_output=True, text=True
    )
    if "there is no package called" in run.stderr:
        missing(f"R lacks a package of {script}")
    assert run.returncode == 0, run.stderr
    return {name: list(map(float, rest)) for name, *rest in map(str.split, run.stdout.splitlines())}
