from tests.commands.conftest import run  # noqa: F401
