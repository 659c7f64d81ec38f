"""Runs the crash trial: `python -m benchmarks.crash [KILLS [SEED]]`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.crash import crash_test

if __name__ == "__main__":
    kill_count, first_seed = [*map(int, sys.argv[1:]), *(200, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        orthanc_path = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")
        print(outcome := crash_test(Path(scratch), orthanc_path, kill_count, first_seed))
    sys.exit(bool(outcome.problems))
