import pytest

from tests.helpers import emptied_cache


@pytest.fixture
def empty_cache():
    with emptied_cache(100):
        yield
