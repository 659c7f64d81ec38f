import numpy as np
import pytest
import torch

from inference.models.networks.architectures import inception3d, mip_cnn, resnet3d, vgg3d
from inference.models.networks.module import NetworkModule, batch
from inference.models.networks.serving import ServedNetwork
from inference.models.networks.shapes import parameter_count

ARCHITECTURES = {build.__name__: build for build in (mip_cnn, inception3d, resnet3d, vgg3d)}
CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("name", "published"),
    [("inception3d", 6_098_530), ("resnet3d", 17_620_196), ("vgg3d", 17_236_386)],
)
def test_sizes_are_near_the_papers(name, published):
    assert parameter_count(ARCHITECTURES[name]()) == pytest.approx(published, rel=0.01)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_serving_gives_what_plain_torch_gives(name):
    torch.manual_seed(0)
    network, random = ARCHITECTURES[name](), np.random.default_rng(0)
    cases = [{one.name: random.random(one.shape) * n for one in network.inputs} for n in (1, 3)]
    plain = NetworkModule(network)
    with torch.no_grad():
        for layer in plain.layers:
            layer.momentum = 1.0
        plain(*batch(network, cases, CPU))  # Gives the normalisations statistics to fold in.
        expected = plain.eval()(*batch(network, cases, CPU)).tolist()
    served = ServedNetwork(network, plain.weights(), CPU)
    assert abs(expected[0] - expected[1]) > 1e-4
    assert [served.log_odds(case) for case in cases] == pytest.approx(expected, abs=2e-5)
