import pytest


@pytest.fixture(scope="session")
def dividing():
    """Imported late, since an import of TensorFlow would slow every collection."""
    from support import dividing

    return dividing
