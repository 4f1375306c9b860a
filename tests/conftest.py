import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def secret():
    """No test reads or makes the user's own key."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SMOOTHGUARD_SECRET", "a key for tests")
        yield
