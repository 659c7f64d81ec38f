"""The DICOM codes and units of radiomic features. The codes are IBSI's (PS3.16, CID 218)."""

from functools import cache

from pydicom.sr.codedict import codes

from inference.findings import Code, Unit

# For each feature's name in PyRadiomics, the keyword of its code in pydicom
KEYWORDS = {
    "shape_Elongation": "Elongation",
    "shape_Flatness": "Flatness",
    "shape_LeastAxisLength": "LeastAxisIn3DLength",
    "shape_MajorAxisLength": "MajorAxisIn3DLength",
    "shape_Maximum3DDiameter": "Maximum3DDiameterOfAMesh",
    "shape_MeshVolume": "VolumeOfMesh",
    "shape_MinorAxisLength": "MinorAxisIn3DLength",
    "shape_Sphericity": "Sphericity",
    "shape_SurfaceArea": "SurfaceAreaOfMesh",
    "shape_SurfaceVolumeRatio": "SurfaceToVolumeRatio",
    "shape_VoxelVolume": "VolumeFromVoxelSummation",
    "firstorder_Entropy": "IntensityHistogramEntropy",
    "firstorder_Uniformity": "IntensityHistogramUniformity",
    "glcm_Autocorrelation": "AutocorrelationOfGLCM",
    "glcm_ClusterProminence": "ClusterProminenceOfGLCM",
    "glcm_ClusterShade": "ClusterShadeOfGLCM",
    "glcm_ClusterTendency": "ClusterTendencyOfGLCM",
    "glcm_Contrast": "ContrastOfGLCM",
    "glcm_Correlation": "CorrelationOfGLCM",
    "glcm_DifferenceAverage": "DifferenceAverageOfGLCM",
    "glcm_DifferenceEntropy": "DifferenceEntropyOfGLCM",
    "glcm_DifferenceVariance": "DifferenceVarianceOfGLCM",
    "glcm_Id": "InverseDifferenceOfGLCM",
    "glcm_Idm": "InverseDifferenceMomentOfGLCM",
    "glcm_Idmn": "NormalizedInverseDifferenceMomentOfGLCM",
    "glcm_Idn": "NormalizedInverseDifferenceOfGLCM",
    "glcm_Imc1": "FirstMeasureOfInformationCorrelationOfGLCM",
    "glcm_Imc2": "SecondMeasureOfInformationCorrelationOfGLCM",
    "glcm_InverseVariance": "InverseVarianceOfGLCM",
    "glcm_JointAverage": "JointAverageOfGLCM",
    "glcm_JointEnergy": "AngularSecondMomentOfGLCM",
    "glcm_JointEntropy": "JointEntropyOfGLCM",
    "glcm_MaximumProbability": "JointMaximumOfGLCM",
    "glcm_SumAverage": "SumAverageOfGLCM",
    "glcm_SumEntropy": "SumEntropyOfGLCM",
    "glcm_SumSquares": "JointVarianceOfGLCM",
    "glrlm_GrayLevelNonUniformity": "GrayLevelNonuniformityInRuns",
    "glrlm_GrayLevelNonUniformityNormalized": "NormalizedGrayLevelNonuniformityInRuns",
    "glrlm_GrayLevelVariance": "GrayLevelVarianceInRuns",
    "glrlm_HighGrayLevelRunEmphasis": "HighGrayLevelRunEmphasis",
    "glrlm_LongRunEmphasis": "LongRunsEmphasis",
    "glrlm_LongRunHighGrayLevelEmphasis": "LongRunHighGrayLevelEmphasis",
    "glrlm_LongRunLowGrayLevelEmphasis": "LongRunLowGrayLevelEmphasis",
    "glrlm_LowGrayLevelRunEmphasis": "LowGrayLevelRunEmphasis",
    "glrlm_RunEntropy": "RunEntropy",
    "glrlm_RunLengthNonUniformity": "RunLengthNonuniformity",
    "glrlm_RunLengthNonUniformityNormalized": "NormalizedRunLengthNonuniformity",
    "glrlm_RunPercentage": "RunPercentage",
    "glrlm_RunVariance": "RunLengthVariance",
    "glrlm_ShortRunEmphasis": "ShortRunsEmphasis",
    "glrlm_ShortRunHighGrayLevelEmphasis": "ShortRunHighGrayLevelEmphasis",
    "glrlm_ShortRunLowGrayLevelEmphasis": "ShortRunLowGrayLevelEmphasis",
    "glszm_GrayLevelNonUniformity": "GrayLevelNonuniformityOfSizeZoneCounts",
    "glszm_GrayLevelNonUniformityNormalized": "NormalizedGrayLevelNonuniformityOfSizeZoneCounts",
    "glszm_GrayLevelVariance": "GrayLevelVarianceInSizeZones",
    "glszm_HighGrayLevelZoneEmphasis": "HighGrayLevelZoneEmphasis",
    "glszm_LargeAreaEmphasis": "LargeZoneEmphasis",
    "glszm_LargeAreaHighGrayLevelEmphasis": "LargeZoneHighGrayLevelEmphasis",
    "glszm_LargeAreaLowGrayLevelEmphasis": "LargeZoneLowGrayLevelEmphasis",
    "glszm_LowGrayLevelZoneEmphasis": "LowGrayLevelZoneEmphasis",
    "glszm_SizeZoneNonUniformity": "ZoneSizeNonuniformity",
    "glszm_SizeZoneNonUniformityNormalized": "NormalizedZoneSizeNonuniformity",
    "glszm_SmallAreaEmphasis": "SmallZoneEmphasis",
    "glszm_SmallAreaHighGrayLevelEmphasis": "SmallZoneHighGrayLevelEmphasis",
    "glszm_SmallAreaLowGrayLevelEmphasis": "SmallZoneLowGrayLevelEmphasis",
    "glszm_ZoneEntropy": "ZoneSizeEntropy",
    "glszm_ZonePercentage": "SizeZonePercentage",
    "glszm_ZoneVariance": "ZoneSizeVariance",
    "gldm_DependenceEntropy": "DependenceCountEntropy",
    "gldm_DependenceNonUniformity": "DependenceCountNonUniformity",
    "gldm_DependenceNonUniformityNormalized": "DependenceCountNonUniformityNormalized",
    "gldm_DependenceVariance": "DependenceCountVariance",
    "gldm_GrayLevelNonUniformity": "GreyLevelNonUniformityOfNGLDM",
    "gldm_GrayLevelVariance": "GreyLevelVarianceOfNGLDM",
    "gldm_HighGrayLevelEmphasis": "HighGreyLevelCountEmphasis",
    "gldm_LargeDependenceEmphasis": "HighDependenceEmphasis",
    "gldm_LargeDependenceHighGrayLevelEmphasis": "HighDependenceHighGreyLevelEmphasis",
    "gldm_LargeDependenceLowGrayLevelEmphasis": "HighDependenceLowGreyLevelEmphasis",
    "gldm_LowGrayLevelEmphasis": "LowGreyLevelCountEmphasis",
    "gldm_SmallDependenceEmphasis": "LowDependenceEmphasis",
    "gldm_SmallDependenceHighGrayLevelEmphasis": "LowDependenceHighGreyLevelEmphasis",
    "gldm_SmallDependenceLowGrayLevelEmphasis": "LowDependenceLowGreyLevelEmphasis",
    "ngtdm_Busyness": "BusynessOfNGTDM",
    "ngtdm_Coarseness": "CoarsenessOfNGTDM",
    "ngtdm_Complexity": "ComplexityOfNGTDM",
    "ngtdm_Contrast": "ContrastOfNGTDM",
    "ngtdm_Strength": "StrengthOfNGTDM",
}


@cache
def code_of(feature: str) -> Code | None:
    """Return IBSI's code for a feature, which is given by its whole name in PyRadiomics.

    A code names no filter, so the features of filtered images have none.
    """
    keyword = KEYWORDS.get(feature.removeprefix("original_"))
    if keyword is None:
        return None
    code = getattr(codes.IBSI, keyword)
    return Code(code.value, code.scheme_designator, code.meaning)


def unit_of(feature: str) -> Unit:
    """Return a feature's unit. Only shape features have one, since MR intensities have none."""
    if "_shape_" not in feature:
        return Unit.NONE
    if "Length" in feature or "Diameter" in feature:
        return Unit.MM
    endings = {"Volume": Unit.MM3, "Area": Unit.MM2, "Ratio": Unit.PER_MM}
    return next((unit for end, unit in endings.items() if feature.endswith(end)), Unit.NONE)
