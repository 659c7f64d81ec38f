"""Where a job finds an instance's bytes."""

from dataclasses import dataclass

import xxhash


class SpoolDamaged(Exception):
    """A stored instance no longer has its hash."""


@dataclass(frozen=True)
class Location:
    path: str
    start: int
    size: int
    digest: str

    def read(self) -> bytes:
        with open(self.path, "rb") as file:  # noqa: PTH123 - building a Path costs as much as the read
            file.seek(self.start)
            data = file.read(self.size)
        if xxhash.xxh3_128_hexdigest(data) != self.digest:
            raise SpoolDamaged
        return data


def read(instance: Location | bytes) -> bytes:
    return instance if isinstance(instance, bytes) else instance.read()
