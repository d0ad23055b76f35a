import os

import pytest

import dnnl
from tests.helpers import emptied_cache

# JAX would otherwise take most of the GPU from the tests that follow.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def capacity():
    """Sets the primitive cache's capacity, for one test."""
    with emptied_cache(100):
        yield dnnl.set_primitive_cache_capacity
