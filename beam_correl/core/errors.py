"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad data or options. The message names the cause and the place; the command exits with status 2."""
