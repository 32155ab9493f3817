import gc
import os
import random
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make test`; `make test-all` and CI run it")
    # Workers must collect tests in one order, also those made from a set. What they start gets a seed of its own.
    if hasattr(config, "workerinput"):
        os.environ.pop("PYTHONHASHSEED", None)
    elif config.getoption("numprocesses", None):
        os.environ.setdefault("PYTHONHASHSEED", str(random.getrandbits(32)))
    # No test uses linear algebra, and each process would start threads for it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # At Python's own threshold, a fifth of the time goes to looking for garbage.
    gc.set_threshold(100_000)
    # Under nohup or `&` these are ignored, which the processes that tests interrupt would inherit. A handler is not.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def corpus():
    """Other people's public programs and traces, kept beside the project."""
    path = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not path.is_dir():
        pytest.skip("the corpus is not beside the project")
    return path


@pytest.fixture(scope="session", autouse=True)
def _nothing_from_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MMIO_DB", raising=False)
        patch.delenv("MMIO_AUTHOR", raising=False)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def mmio(capsys):
    """Run the command line in this process. Gives its status, standard output and standard error."""
    from workbench.cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
