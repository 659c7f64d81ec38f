"""An outside segmenter for tests, whose "model" is a file that holds an SUV threshold."""

import sys

_SCRIPT = """
import sys, nibabel
model, source, target = sys.argv[1:]
image = nibabel.load(source)
mask = image.get_fdata() >= float(open(model).read())
nibabel.save(nibabel.Nifti1Image(mask.astype("uint8"), image.affine), target)
"""


def segmenter_table(model):
    """Return the `[pipelines]` table that runs it. It fails unless `model` holds a number."""
    command = [sys.executable, "-c", _SCRIPT, str(model), "{input}", "{output}"]
    return {"lymphoma": {"segmenter": command}}
