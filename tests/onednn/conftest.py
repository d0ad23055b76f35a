import os

import pytest


@pytest.fixture(autouse=True)
def _needs_onednn():
    if not os.environ.get("ONEDNN_PREFIX"):
        pytest.skip("needs oneDNN: set ONEDNN_PREFIX to where it is installed")
