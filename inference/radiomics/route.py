"""Declares the MRI radiomics routes and their settings."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from inference.dicom.mr.names import SequenceName
from inference.pipeline import BodyRegion, Need, Route, RouteOutcome, Settings

MAX_GREY_LEVELS = 1024

Sequences = tuple[SequenceName, ...]
Normalised = Annotated[
    Sequences, Field(description="Sequences that are z-scored over the whole image.")
]
Equalised = Annotated[
    Sequences, Field(description="Sequences whose contrast is equalised by CLAHE.")
]
Resegmentation = Annotated[
    Literal["none", "relative", "absolute", "sigma"],
    Field(
        description="Leaves out voxels beyond `resegment_range`, given as fractions of the "
        "lesion's maximum, as intensities, or as standard deviations from the lesion's mean."
    ),
]
Length = Annotated[float, Field(ge=0, le=100)]


class ExtractionSettings(Settings):
    """The settings that a feature's value depends on, apart from the image and the contour."""

    clahe: Equalised = ()
    clahe_clip: float = Field(
        2.0, ge=1, description="CLAHE's limit, in mean heights of a tile's histogram."
    )
    normalise: Normalised = ()
    normalise_scale: float = Field(
        100.0, gt=0, le=1e6, description="The standard deviation after z-scoring."
    )
    voxel_mm: tuple[Length, Length, Length] = Field(
        (0.0, 0.0, 0.0),
        description="Resample to this spacing of columns, rows and slices; 0 keeps the image's.",
    )
    grid_alignment: Literal["corner", "centre"] = Field(
        "corner", description="What the new grid shares with the old. IBSI aligns centres."
    )
    interpolation: Literal["bspline", "linear"] = Field("bspline", description="Of the image.")
    mask_interpolation: Literal["nearest", "linear"] = Field("nearest", description="Of the mask.")
    rounding: Literal["none", "nearest", "truncate"] = Field(
        "none",
        description="Of resampled intensities. PyRadiomics truncates those of integer images.",
    )
    pad_voxels: int = Field(
        5, ge=0, le=100, description="The margin that is resampled with the lesion, for filters."
    )
    resegment: Resegmentation = "none"
    resegment_range: tuple[float, float] = Field(
        (0.0, 0.995), description="The lowest and highest value that resegmentation keeps."
    )
    bin_count: int = Field(
        32, ge=2, le=MAX_GREY_LEVELS, description="Grey levels over the lesion's range."
    )
    bin_width: float = Field(
        0.0, ge=0, description="Above 0, grey levels have this width and `bin_count` is not used."
    )
    bins_from_range: bool = Field(
        False,
        description="Fixed-width bins of the original image start at the lower end of an "
        "absolute `resegment_range`, as in IBSI.",
    )
    intensity_shift: float = Field(
        0.0, ge=-1e9, le=1e9, description="Added to intensities in energy and root mean square."
    )
    ibsi_moments: bool = Field(
        False,
        description="As in IBSI, subtract 3 from kurtosis, and take axis lengths from the "
        "covariance over n − 1.",
    )
    in_plane: bool = Field(False, description="Texture and wavelets stay within slices.")
    merge_directions: bool = Field(
        False, description="Merge the directions' GLCMs and GLRLMs instead of averaging features."
    )
    wavelet: Literal["coif1", "coif2", "haar", "db2", "db3", "sym2", "none"] = Field(
        "coif1", description="The wavelet of the one-level stationary transform."
    )
    log_sigma_mm: tuple[Annotated[float, Field(ge=0.1, le=20)], ...] = Field(
        (1.0, 2.0, 3.0), max_length=10, description="The scales of the Laplacian of Gaussian."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.resegment_range[0] >= self.resegment_range[1]:
            raise ValueError("resegment_range must run from the lower value to the higher")
        if self.bins_from_range and not (self.bin_width and self.resegment == "absolute"):
            raise ValueError('bins_from_range needs a bin_width and resegment = "absolute"')
        return self


class SpineExtraction(ExtractionSettings):
    """The defaults of `spine-mr`, after doi 10.1007/s00330-021-08150-y.

    Z-scoring is our addition, since MR intensities have no common unit.
    """

    normalise: Normalised = ("t1", "t2fs")


class SinonasalExtraction(ExtractionSettings):
    """The defaults of `sinonasal-mr`, after Li 2023 (doi 10.58530/2023/1328)."""

    clahe: Equalised = ("t1", "t2")
    resegment: Resegmentation = "relative"


class RadiomicsSettings(Settings):
    """The table `[pipelines.radiomics]`, with the extraction settings of each route."""

    mr: ExtractionSettings = Field(
        ExtractionSettings.model_validate({}), description="The route `mr`."
    )
    spine: SpineExtraction = Field(
        SpineExtraction.model_validate({}), description="The route `spine-mr`."
    )
    sinonasal: SinonasalExtraction = Field(
        SinonasalExtraction.model_validate({}), description="The route `sinonasal-mr`."
    )

    def pinned(self) -> dict[str, Any]:
        """Return all the settings, which a bundle keeps as its `preprocessing`."""
        return self.model_dump(mode="json")


def table_of(route: str) -> str:
    """Return the key of `RadiomicsSettings` that holds a route's extraction settings."""
    return route.removesuffix("-mr")


_MYELOMA = RouteOutcome(
    label="myeloma",
    positive="myeloma",
    negative="metastasis",
    assumption="assumes that the lesion is myeloma or a metastasis",
    positive_words=("myeloma", "multiple myeloma", "MM"),
    negative_words=("metastasis", "metastases", "met", "mets"),
    is_differential=True,
)
_MELANOMA = RouteOutcome(
    label="melanoma",
    positive="melanoma",
    negative="lymphoma",
    assumption="assumes that the lesion is melanoma or lymphoma",
    positive_words=("melanoma", "mucosal melanoma", "SNMM"),
    negative_words=("lymphoma", "SNL"),
    is_differential=True,
)


def _route(
    name: str,
    title: str,
    region: BodyRegion,
    sequences: tuple[str, ...] = (),
    outcome: RouteOutcome | None = None,
) -> Route:
    """Return an MR route. One that needs certain sequences runs only when it is asked for."""
    return Route(
        name=name,
        title=title,
        modality="MR",
        module="inference.radiomics.pipeline",
        section="radiomics",
        settings=RadiomicsSettings,
        automatic=not sequences,
        replaces="mr" if sequences else None,
        sequences=sequences,
        contours=Need.REQUIRED,
        body_region=region,
        method_version=2,
        outcome=outcome,
        recipes=f"inference.radiomics.recipes:{table_of(name).upper()}",
        applies_bundles=True,
    )


ROUTES = (
    _route("mr", "MRI radiomics", BodyRegion.ANY),
    _route("spine-mr", "Spine MRI radiomics", BodyRegion.SPINE, ("t1", "t2fs"), _MYELOMA),
    _route(
        "sinonasal-mr",
        "Sinonasal MRI radiomics",
        BodyRegion.HEAD,
        ("t1", "t2", "t1c", "dwi"),
        _MELANOMA,
    ),
)
