import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The path of a public data set in the folder that FDRO_DATA names."""

    def find(name):
        folder = os.environ.get("FDRO_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"{name} is not in the folder that FDRO_DATA names")
        return Path(folder) / name

    return find
