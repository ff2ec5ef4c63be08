from ._core import __version__ as __version__
from .errors import InputError as InputError
from .runtime import load as load
from .runtime import write_csv as write_csv
