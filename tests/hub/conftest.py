from functools import cache

import pytest
from huggingface_hub import constants

from tests.hub.common import publish


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """The folder of a tiny model of the given kind."""

    @cache
    def folder(kind):
        publish(kind, path := tmp_path_factory.mktemp(kind))
        return path

    return folder


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def on_the_hub(tmp_path):
    """The name of a tiny BERT in the hub's local cache."""
    home, commit = tmp_path / "cache" / "models--tests--tiny", "0123456789" * 4
    publish("bert", home / "snapshots" / commit)
    for absent in ("sentence_bert_config.json", "1_Pooling/config.json"):  # as the hub's answers are remembered
        (marker := home / ".no_exist" / commit / absent).parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text(commit)
    return "tests/tiny"
