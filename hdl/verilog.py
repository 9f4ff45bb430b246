"""Amaranth to Verilog."""

import gc

from amaranth import Elaboratable
from amaranth.back import verilog


def to_verilog(top: Elaboratable, name: str, platform: object = None) -> str:
    # This makes millions of objects that all stay in use, which the collector would search
    # again and again, for a quarter of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return str(verilog.convert(top, name=name, platform=platform, emit_src=False))
    finally:
        if was_collecting:
            gc.enable()
