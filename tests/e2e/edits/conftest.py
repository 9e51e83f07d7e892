import pytest


@pytest.fixture
def server(serve):
    return serve()
