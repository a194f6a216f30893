import pytest

from tests.execution.conftest import bench as bench
from tests.relay.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
