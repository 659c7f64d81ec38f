"""Runs the crash trial: `python -m benchmarks.crash [ROUNDS [SEED]]`."""

import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.crash.trial import crash_test

if __name__ == "__main__":
    rounds, seed = [*map(int, sys.argv[1:]), *(200, 1)[len(sys.argv) - 1 :]]
    scratch = Path(tempfile.mkdtemp(prefix="crash-"))
    report = crash_test(scratch, rounds, seed)
    print(f"{report.studies} studies and {report.objects} objects after {dict(report.done)}")
    if report.problems:
        sys.exit("\n".join([*report.problems, f"The node's folder and logs are in {scratch}."]))
    shutil.rmtree(scratch)
    print("No problem was found.")
