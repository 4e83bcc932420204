"""The error that commands print without a traceback."""


class InputError(ValueError):
    """A mistake in a command, config or file. The message names the cause and the remedy."""
