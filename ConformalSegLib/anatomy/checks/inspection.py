"""All that the checks found of one volume. It is made once, with the prediction, and holds no voxels."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from ConformalSegLib.anatomy.checks.flaws import Flaw
from ConformalSegLib.anatomy.checks.thumbnail import Thumbnail


@dataclass(frozen=True, eq=False)
class Inspection:
    """A prediction that was stored before there were checks has an empty one, and so keeps its bounds.

    Attributes:
        thumbnail: For a volume that may become one of a pair.
    """

    flaws: tuple[Flaw, ...] = ()
    thumbnail: Thumbnail | None = None

    def with_flaws(self, flaws: Iterable[Flaw]) -> "Inspection":
        return replace(self, flaws=(*self.flaws, *flaws))

    def made(self, check: str) -> bool:
        """Whether this check had anything to say."""
        return any(flaw.check == check for flaw in self.flaws)

    def to_json(self) -> dict[str, Any]:
        return {"flaws": list(map(asdict, self.flaws)), "thumbnail": self.thumbnail and self.thumbnail.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Inspection":
        thumbnail = Thumbnail.from_json(stored["thumbnail"]) if stored.get("thumbnail") else None
        return cls(tuple(Flaw(**flaw) for flaw in stored.get("flaws", ())), thumbnail)
