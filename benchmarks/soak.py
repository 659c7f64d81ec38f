"""Runs the soak trial: `python -m benchmarks.soak`."""

import sys
import tempfile
from pathlib import Path

from tests.support.soak import soak

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(outcome := soak(Path(scratch), senders=20, studies=500, empty_connections=1000))
    sys.exit(bool(outcome.problems))
