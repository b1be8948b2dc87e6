"""The one exception that stands for a user's mistake."""


class InputError(ValueError):
    """Input that fastps cannot use. The message names the file or argument, and the cause."""
