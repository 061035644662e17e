"""Tests marked `full` use full-size networks or take long, and run only with `--full`."""

import pytest


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    """Each device in turn, with float32 at its whole precision."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return torch.device(request.param)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests of full-size networks")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: slow or full-size; runs only with --full")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
