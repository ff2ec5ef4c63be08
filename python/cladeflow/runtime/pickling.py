"""Ways to pickle an object without what it can work out again, and with the user's functions."""

import pickle
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self


class Cached:
    """Pickles a dataclass by its fields, and so without what `cached_property` has kept."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class HoldsCode(Cached):
    """Pickles the user's functions with it. `pickle` alone goes by their names, and a lambda has none."""

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.__getstate__().items()
        state = {name: _Code(value) if callable(value) else value for name, value in fields}
        return object.__new__, (type(self),), state


@dataclass(frozen=True)
class _Code:
    function: Any

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return pickle.loads, (cloudpickle.dumps(self.function),)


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
