"""Computes texture features, with PyRadiomics' names and its values for flat lesions.

Each class is averaged over the directions, or is of their summed matrices if `merged` is set.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from inference.radiomics.features.intensity import entropy
from inference.radiomics.features.matrices import GreyLevels

Features = dict[str, float]


def glcm(grey: GreyLevels, merged: bool) -> Features:
    """Return the features of the grey level co-occurrence matrix."""
    counts = grey.cooccurrences()
    if merged:
        counts = counts.sum(0, keepdims=True)
    n = len(grey.histogram)
    p = counts / counts.sum((1, 2), keepdims=True)
    cells = p.reshape(len(p), -1)
    index, level = np.arange(n), np.arange(1.0, n + 1)

    def grouped(key: np.ndarray) -> np.ndarray:
        """Return, for each direction, the probabilities summed over the cells with equal `key`."""
        return np.array([np.bincount(key.ravel(), row) for row in cells])

    p_level = p.sum(2)
    p_sum = grouped(index[:, None] + index)
    p_gap = grouped(np.abs(index[:, None] - index))
    mean = p_level @ level
    variance = np.vecdot(p_level, (level - mean[:, None]) ** 2)
    cluster = np.arange(2, 2 * n + 1) - 2 * mean[:, None]
    tendency = p_sum * cluster * cluster
    mean_gap, contrast = p_gap @ index, p_gap @ index**2
    joint_entropy, level_entropy = entropy(cells), entropy(p_level)
    information = np.maximum(2 * level_entropy - joint_entropy, 0)
    is_flat = np.count_nonzero(p_level, axis=1) == 1
    return _averaged(
        {
            "Autocorrelation": p @ level @ level,
            "ClusterProminence": np.vecdot(tendency, cluster * cluster),
            "ClusterShade": np.vecdot(tendency, cluster),
            "ClusterTendency": tendency.sum(1),
            "Contrast": contrast,
            "Correlation": 1 - contrast / np.where(is_flat, 1, 2 * variance),
            "DifferenceAverage": mean_gap,
            "DifferenceEntropy": entropy(p_gap),
            "DifferenceVariance": np.vecdot(p_gap, (index - mean_gap[:, None]) ** 2),
            "Id": p_gap @ (1 / (1 + index)),
            "Idm": p_gap @ (1 / (1 + index**2)),
            "Idmn": p_gap @ (1 / (1 + (index / n) ** 2)),
            "Idn": p_gap @ (1 / (1 + index / n)),
            "Imc1": -information / np.where(is_flat, 1, level_entropy),
            "Imc2": np.sqrt(1 - np.exp(-2 * information)),
            "InverseVariance": p_gap[:, 1:] @ (1 / index[1:] ** 2),
            "JointAverage": mean,
            "JointEnergy": np.vecdot(cells, cells),
            "JointEntropy": joint_entropy,
            "MCC": _maximal_correlation(p, p_level, grey.histogram > 0),
            "MaximumProbability": cells.max(1),
            "SumAverage": 2 * mean,
            "SumEntropy": entropy(p_sum),
            "SumSquares": variance,
        }
    )


def _maximal_correlation(p: np.ndarray, p_level: np.ndarray, occurs: np.ndarray) -> np.ndarray:
    """Return each direction's maximal correlation coefficient (MCC).

    Haralick's Q is similar to the square of a symmetric matrix, which is quicker to solve.
    """
    if occurs.sum() == 1:
        return np.ones(len(p))
    roots = np.sqrt(np.where(p_level > 0, p_level, 1))[:, occurs]
    symmetric = p[:, occurs][:, :, occurs] / (roots[:, :, None] * roots[:, None, :])
    return np.sort(np.abs(np.linalg.eigvalsh(symmetric)))[:, -2]


def glrlm(grey: GreyLevels, merged: bool) -> Features:
    """Return the features of the grey level run length matrix."""
    counts = grey.runs()
    if merged:
        counts = counts.sum(0, keepdims=True)
    lengths = np.arange(1, counts.shape[2] + 1)
    return _size_features(counts, lengths, "Run", "Run", "RunLength", "ShortRun", "LongRun")


def glszm(grey: GreyLevels, merged: bool) -> Features:
    """Return the features of the grey level size zone matrix, which has no directions."""
    counts, sizes = grey.zones()
    return _size_features(counts[None], sizes, "Zone", "Zone", "SizeZone", "SmallArea", "LargeArea")


def gldm(grey: GreyLevels, merged: bool) -> Features:
    """Return the features of the grey level dependence matrix, which has no directions."""
    names = ("Dependence", "", "Dependence", "SmallDependence", "LargeDependence")
    features = _size_features(grey.dependences[None], np.arange(1, 28), *names)
    # Each voxel counts once, so PyRadiomics has neither: one is trivial, one is first-order.
    del features["DependencePercentage"], features["GrayLevelNonUniformityNormalized"]
    return features


def _size_features(
    counts: np.ndarray,
    sizes: np.ndarray,
    unit_word: str,
    level_word: str,
    size_word: str,
    small_word: str,
    large_word: str,
) -> Features:
    """Return the features that runs, zones and dependences have in common.

    `counts` is direction × level × size, and `sizes` gives each column's size. The other arguments
    are the words from which PyRadiomics builds that class's feature names.
    """
    total = counts.sum((1, 2))
    p = counts / total[:, None, None]
    p_level, p_size = p.sum(2), p.sum(1)
    level = np.arange(1.0, p.shape[1] + 1)
    high, big = level**2, sizes.astype(float) ** 2
    low, little = 1 / high, 1 / big
    of_small, of_large = p @ little, p @ big
    mean_size = p_size @ sizes
    same_level, same_size = np.vecdot(p_level, p_level), np.vecdot(p_size, p_size)
    return _averaged(
        {
            "GrayLevelNonUniformity": same_level * total,
            "GrayLevelNonUniformityNormalized": same_level,
            "GrayLevelVariance": np.vecdot(p_level, (level - (p_level @ level)[:, None]) ** 2),
            f"HighGrayLevel{level_word}Emphasis": p_level @ high,
            f"LowGrayLevel{level_word}Emphasis": p_level @ low,
            f"{large_word}Emphasis": p_size @ big,
            f"{large_word}HighGrayLevelEmphasis": of_large @ high,
            f"{large_word}LowGrayLevelEmphasis": of_large @ low,
            f"{small_word}Emphasis": p_size @ little,
            f"{small_word}HighGrayLevelEmphasis": of_small @ high,
            f"{small_word}LowGrayLevelEmphasis": of_small @ low,
            f"{size_word}NonUniformity": same_size * total,
            f"{size_word}NonUniformityNormalized": same_size,
            f"{unit_word}Entropy": entropy(p.reshape(len(p), -1)),
            f"{unit_word}Percentage": 1 / mean_size,
            f"{unit_word}Variance": np.vecdot(p_size, (sizes - mean_size[:, None]) ** 2),
        }
    )


def ngtdm(grey: GreyLevels, merged: bool) -> Features:
    """Return the features of the neighbouring grey tone difference matrix."""
    occurs = np.flatnonzero(grey.histogram)
    voxels, n = grey.histogram.sum(), len(occurs)
    level, p, s = occurs + 1.0, grey.histogram[occurs] / voxels, grey.differences[occurs]
    gap, p_either = np.abs(level[:, None] - level), p[:, None] + p
    weighted, total = p @ s, s.sum()
    spread = np.abs((level * p)[:, None] - level * p).sum()
    return {
        "Busyness": weighted / spread if spread else 0.0,
        "Coarseness": 1 / weighted if weighted else 1e6,
        "Complexity": 2 * (p * s @ (gap / p_either)).sum() / voxels,
        "Contrast": p @ gap**2 @ p * total / voxels / max(n * (n - 1), 1),
        "Strength": (p_either * gap**2).sum() / total if total else 0.0,
    }


def _averaged(by_direction: Mapping[str, np.ndarray]) -> Features:
    """Return each feature's mean over the directions."""
    means = np.array(list(by_direction.values())).mean(1)
    return dict(zip(by_direction, means.tolist(), strict=True))


CLASSES = {"glcm": glcm, "glrlm": glrlm, "glszm": glszm, "gldm": gldm, "ngtdm": ngtdm}
