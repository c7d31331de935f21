"""Options, marks and fixtures that every test folder shares."""

import pytest
from support.harness import Runner


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=("sim", "gpu"),
        default="sim",
        help="run the programs on the simulator (the default) or on a real GPU",
    )


def pytest_collection_modifyitems(config, items):
    other = "gpu_only" if config.getoption("backend") == "sim" else "sim_only"
    config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(other)])
    items[:] = [i for i in items if not i.get_closest_marker(other)]


@pytest.fixture(scope="session")
def backend(request):
    return request.config.getoption("backend")


@pytest.fixture
def run(backend, tmp_path):
    """Starts a program; see Runner.__call__."""
    return Runner(backend, tmp_path)
