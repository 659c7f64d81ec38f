"""Networks built by real Keras, version 2 or 3, with every weight random.

`python -m tests.models.keras_models FOLDER` saves each with tf-keras, beside
its output. That made the files in `keras2/`.
"""

import json
import sys
from pathlib import Path

import numpy as np


def mip_cnn(keras):
    layers = keras.layers
    views = [layers.Input((275, 200, 1), name=name) for name in ("coronal", "sagittal")]
    branches = []
    for x in views:
        for filters, size, pool in ((16, 12, 3), (32, 9, 3), (64, 6, 2), (128, 3, None)):
            x = layers.SpatialDropout2D(0.3)(layers.Conv2D(filters, size, activation="relu")(x))
            x = layers.MaxPooling2D(pool)(x) if pool else layers.GlobalAveragePooling2D()(x)
        branches.append(x)
    return keras.Model(views, layers.Dense(2, activation="softmax")(layers.concatenate(branches)))


def shared_branch(keras):
    """A nested model that is called twice, uneven padding, and flattening."""
    layers = keras.layers
    start = layers.Input((13, 10, 1))
    x = layers.Conv2D(3, (4, 3), strides=2, padding="same")(start)
    x = layers.LeakyReLU(0.1)(layers.BatchNormalization()(x))
    branch = keras.Model(start, layers.MaxPooling2D(2, padding="same")(x))
    views = [layers.Input((13, 10, 1)) for _ in range(2)]
    x = layers.Flatten()(layers.Concatenate(axis=3)([branch(view) for view in views]))
    x = layers.Dense(3)(layers.Dropout(0.5)(layers.Dense(5, activation="tanh")(x)))
    return keras.Model(views, layers.Softmax()(x))


def sequential(keras):
    """Both views as channels of one input, and a sigmoid."""
    layers = keras.layers
    return keras.Sequential(
        [
            layers.Input((13, 10, 2)),
            layers.GaussianNoise(0.1),
            layers.Conv2D(4, 3, dilation_rate=2, padding="same", activation="elu", use_bias=False),
            layers.BatchNormalization(center=False, scale=False),
            layers.AveragePooling2D(3, strides=2),
            layers.GlobalMaxPooling2D(),
            layers.BatchNormalization(),
            layers.Dense(1),
            layers.Activation("sigmoid"),
        ]
    )


def residual_3d(keras):
    layers = keras.layers
    brain = layers.Input((9, 8, 7, 1))
    x = layers.Conv3D(4, 3, strides=2, padding="same")(brain)
    y = layers.Conv3D(4, 2, padding="same")(layers.ReLU()(layers.BatchNormalization()(x)))
    x = layers.MaxPooling3D(3, strides=2, padding="same")(layers.add([x, y]))
    return keras.Model(brain, layers.Dense(2, activation="softmax")(layers.Flatten()(x)))


def padded_average(keras):
    layers = keras.layers
    pooling = layers.AveragePooling2D(3, strides=2, padding="same")
    head = [layers.Flatten(), layers.Dense(2, activation="softmax")]
    return keras.Sequential([layers.Input((13, 10, 1)), pooling, *head])


MODELS = {
    build.__name__: build
    for build in (mip_cnn, shared_branch, sequential, residual_3d, padded_average)
}


def images(shape, count):
    """From NumPy's legacy generator, whose stream never changes."""
    return list(np.random.RandomState(1).rand(count, *shape).astype(np.float32))


def save(model, path):
    """Returns the shape and the number of the model's images, and its output for `images`."""
    random = np.random.RandomState(0)
    model.set_weights(
        [
            random.uniform(0.1, 0.5, weights.shape)
            if weights.ndim == 1
            else random.normal(0, np.prod(weights.shape[:-1]) ** -0.5, weights.shape)
            for weights in model.get_weights()
        ]
    )
    model.save(path)
    *shape, channels = model.inputs[0].shape[1:]
    count = channels * len(model.inputs)
    arrays = iter(images(shape, count))
    fed = [np.stack([next(arrays) for _ in range(channels)], -1)[None] for _ in model.inputs]
    output = model.predict(fed if len(fed) > 1 else fed[0], verbose=0)[0]
    return {"shape": shape, "count": count, "output": output.tolist()}


if __name__ == "__main__":
    import tf_keras

    folder = Path(sys.argv[1])
    results = {name: save(build(tf_keras), folder / f"{name}.h5") for name, build in MODELS.items()}
    (folder / "outputs.json").write_text(json.dumps(results, indent=2) + "\n")
