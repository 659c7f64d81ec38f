from dicom_node.demo import bundles
from inference.models.bundle import installed
from inference.models.predict import predict
from inference.pipeline import all_routes


def test_a_demo_bundle_is_marked_and_tells_new_phantoms_apart(tmp_path):
    bundles.train_demo_bundle("spine-mr", tmp_path)
    (bundle,) = installed(tmp_path)
    route = all_routes()[bundle.route]
    myeloma, metastasis = (
        predict(
            bundle, route.extract(bundles.phantom(route.name, 500, sick), route.settings(), bundle)
        )
        for sick in (True, False)
    )
    assert myeloma.demonstration
    assert (myeloma.group, metastasis.group) == ("myeloma", "metastasis")
