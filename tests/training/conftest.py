import multiprocessing

import pytest

from l3fbench.api import methods


def skip_loss_figures(patch):
    """Drawing the curve takes longer than a tiny training."""
    patch.setattr(methods, "save_loss_curve", lambda card, path: None)


@pytest.fixture(autouse=True)
def _no_loss_figures(request, monkeypatch):
    # A test of the command gets all that a user does.
    if "cli" not in request.fixturenames:
        skip_loss_figures(monkeypatch)


@pytest.fixture(scope="session")
def forkserver():
    """A source of new processes that have already imported what training and its tests need."""
    context = multiprocessing.get_context("forkserver")
    training = [
        "l3fbench.api.methods",
        "l3fbench.training.trainer",
        "torch._dynamo",
        "torch.utils.tensorboard",
    ]
    context.set_forkserver_preload([*training, "pytest", "tests.training.workspaces"])
    return context
