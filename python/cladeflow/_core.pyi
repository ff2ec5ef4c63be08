from typing import Any

__version__: str
optimised: bool

def available_threads() -> int: ...

class Formula:
    def __new__(
        cls,
        parameters: int,
        numbers: list[float],
        operations: list[tuple[str, list[int], int, Any]],
        templates: list[dict[str, Any]],
        oldest_age: float,
    ) -> Formula: ...
    @property
    def is_constant(self) -> bool: ...
    def epochs(
        self, parameters: list[float], horizon: float
    ) -> list[list[tuple[float, float, list[float]]]]: ...
