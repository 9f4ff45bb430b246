"""Which importer reads what a user gives, and what each refuses."""

import pytest

from loopwire.machines.errors import LoopwireError
from loopwire.model.importers.sources import Source, import_source
from loopwire.model.model import BUNDLED
from tests.model.importers.test_llama2c import write_checkpoint


def test_a_file_implies_its_machine(tmp_path):
    write_checkpoint(tmp_path / "m.bin")
    assert import_source(Source(tmp_path / "m.bin")).machine.name == "text"
    assert import_source(Source(BUNDLED / "turing.pt")).machine.name == "turing"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Source("absent.bin", machine="text"), "absent.bin: cannot read it"),
        (Source("w.pt", module="a.py:f", heads=2), "--heads is not for a text model"),
        (Source("w.pt", module="a.py:f", heads=2, calibration="x.npy"), "not for an encoder"),
        (Source("w.pt", machine="encoder"), "as --calibration X.npy"),
        (Source(BUNDLED / "turing.pt", tokenizer="t.json"), "takes no --tokenizer"),
    ],
)
def test_refusals(source, cause):
    with pytest.raises(LoopwireError, match=cause):
        import_source(source)
