import gc

import pytest
from amaranth.lib import wiring

from loopwire.hdl.verilog import to_verilog


class Broken(wiring.Component):
    o: wiring.Out(1)

    def elaborate(self, platform):
        raise ValueError(f"collecting: {gc.isenabled()}")


def test_the_collector_rests_and_comes_back_after_an_error():
    with pytest.raises(ValueError, match="collecting: False"):
        to_verilog(Broken(), "top")
    assert gc.isenabled()
