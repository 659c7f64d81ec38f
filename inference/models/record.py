"""The base class of a bundle's tables, and the wording of mistakes in them."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, ValidationError


class BundleTable(BaseModel):
    """A table of `bundle.toml`.

    Stored bundles open in every later release. So a key keeps its name, meaning and default for
    good, and a new key has a default that leaves old bundles' answers as they were.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """Name each mistake with its key. Lists count from 1, as a reader of the file would."""
    mistakes = []
    for mistake in error.errors():
        key = ".".join(str(p + 1) if isinstance(p, int) else p for p in mistake["loc"])
        text = {"missing": "is missing", "extra_forbidden": "is not a known key"}.get(
            mistake["type"], mistake["msg"].removeprefix("Value error, ")
        )
        mistakes.append(f"{key}: {text}" if key else text)
    return "; ".join(mistakes)
