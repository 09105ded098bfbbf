import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from aac.common.process_state import NO_REPORTING, collect_garbage_rarely, skip_collection_at_exit
from aac.config.registry import REGISTERED
from aac.data.corpus import Clip, Corpus, Split
from aac.data.loading import read_corpus
from aac.data.synthetic import write_synthetic
from aac.execution.ray.isolation import LOOPBACK
from aac.metrics.corenlp import find_corenlp
from aac.metrics.meteor import Meteor
from aac.metrics.score import Unavailable
from aac.metrics.scorer import lacking_here
from tests.metrics.stand_in import empty_corenlp, java_with_stand_in_parser
from tests.support import PROJECT

collect_garbage_rarely()
skip_collection_at_exit()

try:
    CORENLP = find_corenlp()
except Unavailable as lack:
    CORENLP = lack

# No test may reach a cluster, a tracking server or a root that the developer has set up.
for name in (
    "RAY_ADDRESS",
    "RAY_API_SERVER_ADDRESS",
    "MLFLOW_TRACKING_URI",
    "AAC_ROOT",
    "AAC_TOML",
    "AAC_CORENLP",
    "AAC_CORENLP_URL",
    "AAC_FENSE_URL",
    "AAC_PRETEND_GPUS",
):
    os.environ.pop(name, None)
os.environ.update(NO_REPORTING | LOOPBACK)
os.environ["OMP_NUM_THREADS"] = "1"  # tensors this small only lose time on more
# Where a test does ask for more threads, one that spins would take the other test file's core.
os.environ["OMP_WAIT_POLICY"] = "passive"
# Another test file runs alongside. It must neither starve Ray's workers nor evict their METEOR.
os.environ.update(RAY_worker_niceness="0", AAC_JAVA_SLOTS="4")

# A run in the background inherits an ignored Ctrl-C, and would pass that on to what it interrupts.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

DATA = Path(os.environ.get("AAC_TEST_DATA") or PROJECT.parent / "shared" / "data").resolve()


def pytest_ignore_collect(collection_path, config):
    """`pytest -m gpu` must run where the other files' imports, Ray and MLflow, are missing."""
    elsewhere = collection_path.parent == PROJECT / "tests" and collection_path.name != "gpu"
    return True if config.option.markexpr == "gpu" and elsewhere else None


def pytest_collection_modifyitems(items):
    """The long files first, so that the short ones even out the workers' loads at the end."""
    long = {
        item.path
        for item in items
        if item.get_closest_marker("slow") or item.path.parent.name == "end_to_end"
    }
    longest = ("end_to_end", "faults", "models", "released", "search")
    items.sort(key=lambda item: (item.path not in long, item.path.parent.name not in longest))


@pytest.fixture(scope="session", autouse=True)
def away_from_the_users_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AAC_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(scope="session")
def reference_data():
    def folder(name):
        if not (DATA / name).is_dir():
            pytest.skip(f"{DATA / name} is missing; AAC_TEST_DATA names the reference data")
        return DATA / name

    return folder


@pytest.fixture(scope="session")
def java():
    if lack := lacking_here().get("meteor"):
        pytest.skip(lack)


@pytest.fixture(scope="session")
def javac(java):
    if not shutil.which("javac"):
        pytest.skip("there is no Java compiler; install one, such as default-jdk-headless")


@pytest.fixture
def stand_in_corenlp(java, tmp_path_factory, monkeypatch):
    """SPICE's parser takes every word for an object. The value lists what it has parsed."""
    folder = tmp_path_factory.mktemp("stand-in")
    monkeypatch.setenv("AAC_CORENLP", str(empty_corenlp(folder / "core nlp: 3.6")))
    monkeypatch.setenv("AAC_CACHE", str(folder / "cache"))
    return java_with_stand_in_parser(monkeypatch, folder)


@pytest.fixture
def real_corenlp(java, monkeypatch):
    """The one in the user's cache, which no other test sees."""
    if isinstance(CORENLP, Unavailable):
        pytest.skip(str(CORENLP))
    monkeypatch.setenv("AAC_CORENLP", str(CORENLP))


@pytest.fixture
def no_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    monkeypatch.delenv("JAVA_HOME", raising=False)


@pytest.fixture
def no_pictures(monkeypatch):
    """For tests of the numbers: the figures and the page take most of a small report's time."""
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)


@pytest.fixture(scope="session")
def meteor():
    """Shared, because Java takes seconds to start."""
    scorer = Meteor()
    yield scorer
    scorer.close()


@pytest.fixture(scope="session")
def corpus_folder(tmp_path_factory):
    """A very small synthetic corpus. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("corpus") / "small"
    write_synthetic(folder, seed=1, clips={"train": 12, "val": 6, "test": 6})
    return folder


@pytest.fixture(scope="session")
def second_corpus_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus") / "other"
    write_synthetic(folder, seed=2, clips={"train": 6, "val": 3, "test": 3})
    return folder


@pytest.fixture(scope="session")
def corpus(corpus_folder):
    return read_corpus(corpus_folder)


@pytest.fixture(scope="session")
def small_models(tmp_path_factory):
    """A folder with `whisper/`, `wav2vec2/`, `ast/`, `bert/`, `gpt2/` and `llama/`."""
    from tests.small_models import save_all

    return save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def sentence_model(small_models, tmp_path_factory):
    folder = shutil.copytree(small_models / "bert", tmp_path_factory.mktemp("sentences") / "model")
    (folder / "modules.json").write_text('[{"type": "a.Transformer"}, {"type": "a.Pooling"}]')
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_mean_tokens": true}')
    return folder


@pytest.fixture(scope="session")
def made_up_fense_files(sentence_model, tmp_path_factory):
    from tests.metrics.made_up_fense import MadeUpFense

    return MadeUpFense(tmp_path_factory.mktemp("fense"), sentence_model)


@pytest.fixture
def made_up_fense(made_up_fense_files, tmp_path_factory, monkeypatch):
    """Small random models of the published form, in the cache, that pass for FENSE's."""
    made_up_fense_files.install(tmp_path_factory.mktemp("cache"), monkeypatch)
    return made_up_fense_files


@pytest.fixture(scope="session")
def three_clips(corpus):
    """Clips of unlike sound and length, with two short captions that are the same."""
    captions = ["a dog barks", "rain falls hard", "a man's voice"]
    clips = [
        Clip(c.name, c.path, (text,) * 2)
        for c, text in zip(corpus.train.clips, captions, strict=False)
    ]
    return Corpus("three", True, *(Split(name, tuple(clips)) for name in ("train", "val", "test")))


@pytest.fixture
def forgetting_plugins():
    """The plug-ins that a test registers are gone after it."""
    known = dict(REGISTERED)
    yield
    REGISTERED.clear()
    REGISTERED.update(known)
