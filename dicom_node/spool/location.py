"""Where a job finds an instance's bytes."""

from collections.abc import Mapping
from dataclasses import dataclass

import xxhash


class SpoolDamaged(Exception):
    """A stored instance is gone, or no longer matches its hash."""


@dataclass(frozen=True)
class Location:
    """The file and the range of bytes that hold an instance, with the instance's hash."""

    path: str
    start: int
    size: int
    digest: str

    def read(self) -> bytes:
        """Return the instance's bytes. Raises `SpoolDamaged` if they have changed on disk."""
        try:
            with open(self.path, "rb") as file:  # noqa: PTH123 - a Path costs as much as the read
                file.seek(self.start)
                data = file.read(self.size)
        except FileNotFoundError:
            raise SpoolDamaged from None
        if xxhash.xxh3_128_hexdigest(data) != self.digest:
            raise SpoolDamaged
        return data


Instances = Mapping[str, Location | bytes]
"""The instances of a job, by SOP instance UID."""


def read(instance: Location | bytes) -> bytes:
    """Return an instance's bytes, whether it is in the spool or already in memory."""
    return instance if isinstance(instance, bytes) else instance.read()
