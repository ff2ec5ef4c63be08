__version__: str
optimised: bool

def available_threads() -> int: ...
