"""A board that is not there: the whole top level, simulated, behind a serial port."""

from collections import deque
from collections.abc import Callable

import numpy as np

from loopwire.boards import protocol
from loopwire.boards.bitstream import choose_clock
from loopwire.boards.families import has_open_tools
from loopwire.boards.gateware.computer import Computer
from loopwire.boards.gateware.spi_flash import flash_contents
from loopwire.boards.virtual.sdram_model import Violation
from loopwire.boards.virtual.simulated import SIMULATED_BOARD, SimulatedBoard
from loopwire.model.progress import Progress, silent
from loopwire.sim.backend import HardwareMismatch
from loopwire.sim.rtl.circuit import Circuit, FeedPorts, Pins, reset
from loopwire.sim.rtl.compiled import CompiledSimulation

UPLOADED_BYTES = 4096
"""Larger weight images are preloaded, as sending one would take minutes of simulation."""

_SETTLING_CLOCKS = 10**8
_TIMEOUT_BITS = 100
"""How long `read` waits on a silent line, in simulated time."""


class VirtualPort:
    """A USB serial adapter on the `rx` and `tx` pins. Time passes only while the host waits.

    A board may go through all its `cells` before it replies, a clock for each.
    """

    def __init__(
        self, pins: Pins, clock_hz: int, *, baud: int = protocol.BAUD, cells: int = 0
    ) -> None:
        self.pins = pins
        self._silence = _TIMEOUT_BITS * clock_hz / baud + cells
        self._bit_clocks = clock_hz / baud
        self._now = 0
        self._edges: deque[tuple[int, int]] = deque()
        self._samples: deque[int] = deque()
        self._sent_until = 0.0
        self._byte = 0
        self._received = bytearray()
        pins.set("rx", 1)
        reset(pins)

    def write(self, data: bytes, /) -> int:
        self._sent_until = max(self._sent_until, self._now + self._bit_clocks)
        for byte in data:
            for level in (0, *(byte >> bit & 1 for bit in range(8)), 1):
                self._edges.append((round(self._sent_until), level))
                self._sent_until += self._bit_clocks
        return len(data)

    def read(self, size: int, /) -> bytes:
        allowed = self._silence + 10 * size * self._bit_clocks
        deadline = round(max(self._now, self._sent_until) + allowed)
        while len(self._received) < size and self._now < deadline:
            self._next_event(deadline)
        data, self._received = bytes(self._received[:size]), self._received[size:]
        return data

    def wait(self, clocks: int) -> None:
        deadline = self._now + clocks
        while self._now < deadline:
            self._next_event(deadline)

    def _next_event(self, deadline: int) -> None:
        next_edge = self._edges[0][0] if self._edges else deadline
        due = min(deadline, next_edge, self._samples[0] if self._samples else deadline)
        start_bit = None if self._samples else ("tx", 0)
        self._now += self.pins.run(due - self._now, start_bit)
        if self._edges and self._edges[0][0] <= self._now:
            self.pins.set("rx", self._edges.popleft()[1])
        if start_bit and not self.pins.get("tx"):
            middles = (self._now + (bit + 1.5) * self._bit_clocks for bit in range(9))
            self._samples.extend(map(round, middles))
        elif self._samples and self._samples[0] <= self._now:
            self._samples.popleft()
            if self._samples:
                self._byte = self._byte >> 1 | self.pins.get("tx") << 7
            else:
                self._received.append(self._byte)
        if violations := self.pins.get("violations"):
            raise HardwareMismatch(f"the SDRAM's rules were broken: {Violation(violations)!r}")


def board_circuit(key: str, verilog: Callable[[], str]) -> Circuit:
    return Circuit(
        top=SIMULATED_BOARD,
        key=key,
        verilog=verilog,
        inputs=("rx",),
        outputs=("tx", "leds", "violations", "preload_ready"),
        feed=FeedPorts("preload_data", "preload_valid", "preload_ready"),
    )


def preload(port: VirtualPort, image: bytes) -> None:
    """Put weights straight into the SDRAM model, once the board has tested it."""
    port.pins.run(_SETTLING_CLOCKS, until=("preload_ready", 1))
    port.pins.feed(np.frombuffer(image, "<u2"), repeat=False)
    port.wait(len(image) // 2 + 1)


def open_virtual(
    computer: Computer, *, persisted: bool = False, progress: Progress = silent
) -> VirtualPort:
    """Power a board up. If `persisted`, its flash holds the weights, as after `flash --persist`.

    Large weights are put straight into the SDRAM or, for SPRAM, into any flash that takes them.
    """
    image, board = computer.image or b"", computer.board
    has_pll = has_open_tools(board.family)
    clock_hz = choose_clock(board).hz if has_pll else round(board.clock_mhz * 1e6)
    large = len(image) > UPLOADED_BYTES
    into_sdram = large and not persisted and board.store is not None and board.store.kind == "sdram"
    in_flash = (persisted or large) and board.store is not None and board.store.fits_flash(image)
    flash = flash_contents(image) if image and in_flash and not into_sdram else b""

    def verilog() -> str:
        return SimulatedBoard(computer.shell(clock_hz), flash=flash).to_verilog()

    options = (
        board.store,
        clock_hz,
        computer.program,
        computer.shown,
        computer.terminal,
        bool(flash),
    )
    circuit = board_circuit(
        f"{computer.design.fingerprint} {computer.model.digest.hex()} {options}", verilog
    )
    pins = CompiledSimulation(circuit, progress=progress)
    port = VirtualPort(pins, clock_hz, baud=computer.baud, cells=computer.design.capacity)
    if into_sdram:
        progress("preloading weights", 0, None)
        preload(port, image)
    return port
