"""The one error that means "fix your input"; the command line turns it into exit status 2."""


class InputError(ValueError):
    """Bad or ambiguous input. The message names the culprit, the cause and the fix."""
