import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from .account import Account


@pytest.fixture
def account() -> Iterator[Account]:
    """Its folder is not pytest's, whose paths can be too long for a socket."""
    if Path("/run/kiln/kiln.sock").exists():
        pytest.skip("the system's daemon would be found before a private one")
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as folder:
        account = Account(Path(folder))
        yield account
        account.close()
