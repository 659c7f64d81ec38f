import os

import pytest

from tests.conftest import missing
from tests.support.radiomics_peer import PYTHON_VARIABLE, started


@pytest.fixture(scope="session")
def pyradiomics():
    with started(
        os.environ.get(PYTHON_VARIABLE) or missing(f"{PYTHON_VARIABLE} is not set")
    ) as peer:
        yield peer


@pytest.fixture(scope="session")
def reference(testdata):
    return testdata("radiomics-reference")
