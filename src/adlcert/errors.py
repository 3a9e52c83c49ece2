"""The two ways to fail: the command line turns them into exit statuses 2 and 1."""


class InputError(ValueError):
    """Bad or ambiguous input. The message names the culprit, the cause and the fix."""


class ClaimRejected(Exception):
    """`verify` found a certificate false. It is raised, not returned, so that it cannot be overlooked."""

    def __init__(self, objections: list[str]) -> None:
        super().__init__(objections)
        self.objections = objections

    def __str__(self) -> str:
        return " ".join(self.objections)
