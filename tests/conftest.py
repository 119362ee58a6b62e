import os

# Tests run side by side, and torch's idle threads spin.
os.environ["OMP_NUM_THREADS"] = "1"
for name in ("MLFLOW_TRACKING_URI", "DVC_ROOT", "DVC_EXP_NAME", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)

import gc  # noqa: E402
from contextlib import ExitStack  # noqa: E402
from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from filelock import FileLock  # noqa: E402
from hypothesis import settings  # noqa: E402

import rankshift  # noqa: E402, F401  (switches telemetry off before any library loads)

pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

MOVED = "moved étude 1"
gc.set_threshold(10_000)  # or it walks all of torch and MLflow again and again


# Their subject is what leads to a report, or what becomes of its files.
WITH_SHORT_PAGES = (
    "pipeline/",
    "stored/",
    "tracking/",
    "cli/test_output_folders.py",
    "tools/test_skeleton.py",
)


def pytest_itemcollected(item):
    """The real datasets are downloads."""
    if "reference_data" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Starts each of two processes on slow tests, so that quick ones even out the end.

    xdist gives each process one half. Only the first waits for the `finished` study.
    """
    quick = [item for item in items if not item.get_closest_marker("slow")]
    slow = [item for item in items if item.get_closest_marker("slow")]
    first = [item for item in slow if "finished" in item.fixturenames]
    second = [item for item in slow if "finished" not in item.fixturenames]
    second.sort(key=lambda item: item.path.name != "test_tutorial.py")  # too long to come last
    middle = max(0, len(items) // 2 - len(first))
    items[:] = first + quick[:middle] + second + quick[middle:]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("RANKSHIFT_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"must not be skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The shortcuts that a test takes. As a hook, it covers the fixtures that tests share."""
    with ExitStack() as shortcuts:
        if item.path.relative_to(Path(__file__).parent).as_posix().startswith(WITH_SHORT_PAGES):
            from support.short_pages import short_pages

            shortcuts.enter_context(short_pages())
        if "reference_data" in item.fixturenames:
            from support.real_data import less_repeated_work

            shortcuts.enter_context(less_repeated_work())
        return (yield)


@pytest.fixture(scope="session")
def reference_data():
    """Real frames, labels and expected values, which the project may not ship."""
    folder = os.environ.get("RANKSHIFT_REFERENCE_DATA")
    if not folder:
        pytest.skip("RANKSHIFT_REFERENCE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Builds a folder once for all test processes."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def once(name, build):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                build(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return once


@pytest.fixture(scope="session")
def small_study(made_once):
    from support.studies import Study, write_small_study

    return Study(made_once("small-study", write_small_study))


@pytest.fixture(scope="session")
def untouched(made_once, small_study):
    """A small study, with git and DVC, that has never run. Copy it; don't change it."""
    from support.studies import Study, init

    def build(folder):
        init(folder, "--preset", "own-data")
        study = small_study.copy(folder)
        study.dvc("add", "data")
        study.commit()

    return Study(made_once("untouched", build))


@pytest.fixture(scope="session")
def finished(made_once, untouched):
    """The same study after a plain `dvc repro`, committed. Copy it; don't change it."""
    from support.studies import Study

    def build(folder):
        study = untouched.copy(folder)
        assert len(study.dvc("repro").trained) == 6
        study.commit()

    return Study(made_once("finished", build))


@pytest.fixture(scope="session")
def changed_once(made_once, finished):
    """Lets tests share one change to a copy of `finished`. Gives the study and the Output."""
    from support.studies import Output, Study

    def once(change):
        def build(folder):
            output = change(finished.copy(folder / MOVED))
            (folder / "output").write_text(output.text if output else "")

        folder = made_once(change.__name__, build)
        return Study(folder / MOVED), Output(0, (folder / "output").read_text())

    return once


@pytest.fixture(scope="session")
def kinds_draft(made_once, small_study):
    """Data, files and params.yaml with every kind of model. Copy it; don't change it."""
    from support.kinds_study import add_every_kind
    from support.studies import Study

    return Study(made_once("kinds-draft", lambda folder: add_every_kind(small_study.copy(folder))))


@pytest.fixture(scope="session")
def kinds_finished(made_once, untouched, kinds_draft):
    """That study after a plain `dvc repro`, committed. Copy it; don't change it."""
    from support.short_pages import ALL_VIEWS
    from support.studies import Study, warm_environment

    def build(folder):
        untouched.copy(folder)
        study = kinds_draft.copy(folder)
        (study / "output").write_text(
            study.dvc("repro", env=warm_environment(**{ALL_VIEWS: "1"})).text
        )
        study.commit()

    return Study(made_once("kinds-finished", build))


@pytest.fixture(scope="session")
def tiny_new(made_once):
    """The study of `tiny_study.py`, which has never run. Copy it; don't change it."""
    from support.studies import Study, init
    from support.tiny_study import write_tiny_study

    def build(folder):
        write_tiny_study(init(folder, "--preset", "own-data").folder)

    return Study(made_once("tiny-new", build))


@pytest.fixture(scope="session")
def tiny_finished(made_once, tiny_new):
    from support.studies import Study

    return Study(made_once("tiny-finished", lambda folder: tiny_new.copy(folder).rankshift("run")))


@pytest.fixture
def tiny(tiny_finished, tmp_path):
    return tiny_finished.copy(tmp_path / "study")


@pytest.fixture
def draft(small_study, tmp_path):
    """Data and params.yaml, for tests that need neither git nor DVC."""
    return small_study.copy(tmp_path / "study")


@pytest.fixture
def fresh(untouched, tmp_path):
    return untouched.copy(tmp_path / "study")


@pytest.fixture
def study(finished, tmp_path):
    return finished.copy(tmp_path / MOVED)
