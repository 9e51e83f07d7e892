import pytest


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def agent(serve, provider):
    """A server whose model is `provider`."""
    return serve(provider.settings())
