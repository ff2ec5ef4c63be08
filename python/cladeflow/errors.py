"""The errors that cladeflow raises."""


class InputError(ValueError):
    """A fault in the user's input. The message says what is wrong, where, and how to mend it."""


class OutOfRangeError(InputError):
    """Rates that are invalid, or past a stated limit. A search or a sampler steps back from them."""


class FitWarning(UserWarning):
    """A search did not find the highest likelihood."""
