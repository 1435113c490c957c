import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from .harness import Service


@pytest.fixture(scope="session")
def service_cache(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def service(service_cache: Path) -> Iterator[Service]:
    """Not yet started. Its folder is not pytest's, whose paths can be too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as folder:
        service = Service(Path(folder), service_cache)
        yield service
        service.close()
