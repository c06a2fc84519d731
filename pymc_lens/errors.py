"""The error that bad input raises."""


class InputError(ValueError):
    """A file or an option cannot be used. The message is one line that names it and the cause."""
