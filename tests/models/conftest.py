import pytest

from tests.conftest import missing


@pytest.fixture(scope="session")
def keras(tmp_path_factory):
    """Keras 3 on torch, so that the tests need no TensorFlow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_BACKEND", "torch")
        patch.setenv("KERAS_HOME", str(tmp_path_factory.mktemp("keras")))
        try:
            import keras
        except ImportError:
            missing("keras is not installed")
    return keras
