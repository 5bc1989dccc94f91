"""The one exception that users are meant to see."""


class GourdError(Exception):
    """Bad input or a missing resource. The message is one line that names the cause."""

    def __init__(self, cause: str) -> None:
        super().__init__(" ".join(cause.split()))
