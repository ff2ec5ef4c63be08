"""Two ways to pickle an object without what it has worked out and can work out again."""

from dataclasses import fields
from typing import Any, ClassVar, Self


class Cached:
    """Pickles a dataclass by its fields, and so without what `cached_property` has kept."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Rebuilt:
    """Pickles as it saves: by a state from which it is built again."""

    __slots__ = ()

    def _to_state(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._to_state(),)
