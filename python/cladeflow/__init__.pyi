from ._core import __version__ as __version__
from .errors import InputError as InputError
