import os
import signal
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


@pytest.fixture(scope="session", autouse=True)
def _hear_ctrl_c():
    """A shell starts background jobs with Ctrl-C ignored, and a test that sends it would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
