import errno
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from platformdirs import user_cache_path

from loopwire.sim.rtl.cache import _GENERATORS, cached, writable_user_cache
from tests.test_imports import MAY_IMPORT


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPWIRE_CACHE", str(tmp_path / "cache"))

    def build(folder):
        (folder / "built").write_text("whole")
        return folder / "built"

    return mock.Mock(wraps=build)


@pytest.mark.parametrize("damaged", ["", "who", "whale"])
def test_a_damaged_build_is_made_again(build, damaged):
    cached(("damaged",), build).write_text(damaged)
    assert [cached(("damaged",), build).read_text() for _ in range(2)] == ["whole"] * 2
    assert build.call_count == 2


def test_a_read_only_cache_is_read(build, monkeypatch):
    kept = cached(("kept",), build)
    # Permissions would not stop root.
    refusal = OSError(errno.EROFS, os.strerror(errno.EROFS))
    monkeypatch.setattr(Path, "touch", mock.Mock(side_effect=refusal))
    assert (cached(("kept",), build), build.call_count) == (kept, 1)


def test_a_cache_that_cannot_be_written_is_done_without(build, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [cached(("unkept",), build).read_text() for _ in range(2)] == ["whole"] * 2
    assert build.call_count == 1


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")
def test_other_tools_get_a_stand_in_for_a_read_only_user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "tool").write_text("compiled")
    with writable_user_cache():
        assert user_cache_path() == tmp_path
    monkeypatch.setattr(os, "access", lambda *_: False)
    with writable_user_cache():
        assert (stand_in := user_cache_path()) != tmp_path
        assert (stand_in / "tool").read_text() == "compiled"
    assert (user_cache_path(), stand_in.exists()) == (tmp_path, False)
    assert (tmp_path / "tool").exists()


def test_a_change_to_any_code_that_generates_verilog_makes_a_new_build():
    assert {"hdl", *MAY_IMPORT["hdl"]} <= set(_GENERATORS)
