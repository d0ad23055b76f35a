import os

import pytest

import dnnl

# JAX would otherwise take most of the GPU from the tests that follow.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def capacity():
    """Sets the primitive cache's capacity, for one test."""
    before = dnnl.cache_info().capacity
    yield dnnl.set_primitive_cache_capacity
    dnnl.set_primitive_cache_capacity(before)
