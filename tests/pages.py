"""Runs and their pages, for tests."""

import base64
import json
import re
import shutil
from contextlib import nullcontext

import numpy as np

from loopwire.report.playback import write_playback
from loopwire.report.recording import Recording

MARKUP = "</script><b>"
"""Names that hold this must stay text."""


def find_chromium():
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None)


def played(path, runner, model, program, backend=None, *, on="int", title=None, **options):
    """The run, with its page written to `path`."""
    recording = Recording()
    run = runner(model, program, backend and nullcontext(backend), observer=recording, **options)
    write_playback(model, run, recording, path, on=on, title=title)
    return run


def data_in(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def unpack(text):
    return np.frombuffer(base64.b64decode(text[1:]), f"<u{text[0]}").tolist()
