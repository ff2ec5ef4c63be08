import os
from pathlib import Path

import pytest

PUBLISHED_DATA = Path(
    os.environ.get("CLADEFLOW_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
)


@pytest.fixture(scope="session")
def published():
    """The folder of published trees and tables, which is not ours to ship."""
    if not PUBLISHED_DATA.is_dir():
        pytest.skip("the published data are absent: set CLADEFLOW_DATA to their folder")
    return PUBLISHED_DATA
