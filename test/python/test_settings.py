"""jitind.config: typed access, patches, and files."""

import os

import jitind
import pytest
from jitind import config


@pytest.fixture(autouse=True)
def restore():
    before = config.to_text()
    yield
    config.from_text(before)


def test_saved_settings_come_back(tmp_path):
    config.threads = 5
    config.save(tmp_path / "settings.txt")
    config["threads"] = 10
    assert config.threads == 10
    config.load(tmp_path / "settings.txt")
    assert config.threads == 5


def test_values_have_their_types():
    jitind.set_settings(fuse="no", cache_size="3G", isa="BASELINE", overrides='cpu:sin="#"\n')
    assert (config.fuse, config.cache_size, config.isa) == (False, 3 << 30, "baseline")
    config.cache_size = 1025
    assert config.cache_size == 1025
    assert config["overrides"] == 'cpu:sin="#"\n'
    assert list(config) == list(jitind.get_settings())
    assert "threads" in config and "threads" in dir(config) and "treads" not in config
    assert config.get("treads", 7) == 7
    assert "Fuse ops into shared kernels." in config.__doc__


def test_mistakes_suggest_the_nearest():
    assert not hasattr(config, "treads")
    for mistake in (
        lambda: config.treads,
        lambda: config["treads"],
        lambda: setattr(config, "treads", 1),
        lambda: config.patch(treads=1).__enter__(),
        lambda: config.from_text("\ntreads = 1"),
    ):
        with pytest.raises(jitind.ArgumentError, match="did you mean 'threads'"):
            mistake()
    with pytest.raises(jitind.ArgumentError, match="None"):
        config.dump = None


def test_a_bad_value_changes_nothing():
    config.threads = 3
    with pytest.raises(jitind.ArgumentError, match="did you mean 'tcc'"):
        jitind.set_settings(threads=4, compiler="tc")
    assert config.threads == 3


def test_a_patch_is_undone():
    config.threads = 3
    with pytest.raises(KeyError), config.patch({"threads": 4}, fuse=False):
        assert (config.threads, config.fuse) == (4, False)
        raise KeyError
    assert (config.threads, config.fuse) == (3, True)

    @config.patch(threads=7)
    def read(depth):
        return [config.threads, *(read(depth - 1) if depth else []), config.threads]

    assert read(1) == read(1) == [7] * 4
    assert config.threads == 3


def test_paths_keep_their_bytes(tmp_path):
    folder = tmp_path / os.fsdecode(b"\xff #")
    config.dump = folder
    with config.patch(dump=""):
        assert config.dump == ""
    config.from_text(config.to_text())
    assert config.dump == str(folder)
    g = jitind.Graph()
    g.output("y", g.input("x", jitind.f64, ""))
    g.compile(**config)(1.0)
    assert folder.is_dir()
