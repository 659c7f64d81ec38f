"""Runs in PyRadiomics' own environment, and answers each line of JSON with the features."""

import json
import sys
from functools import cache

import radiomics.featureextractor
import SimpleITK as sitk

radiomics.setVerbosity(60)
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
read = cache(sitk.ReadImage)

for line in sys.stdin:
    request = json.loads(line)
    extractor = radiomics.featureextractor.RadiomicsFeatureExtractor(
        additionalInfo=False, minimumROIDimensions=1, **request["settings"]
    )
    extractor.enableImageTypes(**{name: {} for name in request["filters"]})
    extractor.enableFeatureClassByName("shape", request["shape"])
    features = extractor.execute(read(request["image"]), read(request["mask"]))
    print(json.dumps({name: float(value) for name, value in features.items()}), flush=True)
