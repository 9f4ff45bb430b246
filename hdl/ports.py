"""The core's ports, which all loops name alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

_COMMON = {
    "clk": "The clock; everything happens on its rising edge.",
    "start": "A one-clock pulse runs until a halt, `stop` or `max_passes`. Ignored while `busy`.",
    "busy": "Rises the clock after `start`, and falls when the run is over.",
    "passes": "The forward passes of the current or last run.",
    "token_in": "The token to write.",
    "weights__payload": "The next word of `weights.bin` (little-endian), from word 0 after `rst`.",
    "weights__valid": "The word is there. After the file's last word comes its first again.",
    "weights__ready": "The word is taken on a clock where this and `weights__valid` are high.",
}

STATE_PORTS = _COMMON | {
    "rst": "Synchronous reset, active high. Hold it for two clocks. It leaves the tokens alone.",
    "token_addr": "The position to read or write, while not `busy`.",
    "token_we": "Writes `token_in` at `token_addr`. Ignored while `busy`.",
    "token_out": "The token at `token_addr`, three clocks later, while not `busy`.",
    "max_passes": "The most passes to run; read with `start`. With 0, only the stop test runs.",
    "stop": "Ends the run after the current pass. One clock is enough.",
    "halted": "The last run ended in a state that the machine's stop test rejects.",
}

LAG_PORTS = _COMMON | {
    "rst": "Synchronous reset, active high. Hold it for two clocks. It empties the queue.",
    "token_addr": "The place to read or write, while not `busy`. The oldest token is at 0.",
    "token_we": "Writes `token_in` at `token_addr`, and ends the queue there. Not while `busy`.",
    "token_out": "The token at `token_addr`, four clocks later, while not `busy`.",
    "max_passes": "The most passes to run; read with `start`.",
    "stop": "Ends the run after the passes under way. One clock is enough.",
    "halted": "The last pass of the last run answered with a halt, and left the queue alone.",
    "length": "How many tokens the queue holds.",
    "full": "The last run ended before a pass whose tokens had no room. The queue is intact.",
}

APPEND_PORTS = STATE_PORTS | {
    "rst": "Synchronous reset, active high. Hold it for two clocks. It empties the context.",
    "token_we": "Writes `token_in` at `token_addr`, and ends the context there. Not while `busy`.",
    "max_passes": "The most passes to run, with those of the prompt; read with `start`.",
    "stop_token": "Appending this token ends the run, if `stop_token_en`; read with `start`.",
    "stop_token_en": "Whether there is a stop token; read with `start`.",
    "temperature": "In 32nds of a step of the integer logits; 0 is greedy. Read with `start`.",
    "seed": "Decides the noise of sampling; read with `start`.",
    "halted": "The last run ended by appending the stop token.",
    "length": "How many tokens the context holds.",
    "full": "The context has no room for another token, so a run ends.",
}

PENCIL_PORTS = APPEND_PORTS | {
    "malformed": "The last run ended at a return marker that cannot be reduced. It stays.",
    "appended": "How many tokens the current or last run has appended, with those reduced since.",
    "last_appended": "The latest of those tokens. It changes with `appended`.",
}

STREAM_PORTS = _COMMON | {
    "rst": "Synchronous reset, active high. Hold it for two clocks. It empties the core.",
    "s_axis_tdata": "Numbers of an input, row by row, in 16 bits each with the first lowest.",
    "s_axis_tvalid": "The beat is there.",
    "s_axis_tready": "The beat is taken on a clock where this and `s_axis_tvalid` are high.",
    "s_axis_tlast": "The beat ends an input. It is read only if inputs may end early, after a row.",
    "m_axis_tdata": "Numbers of an output, row by row, in 16 bits each with the first lowest.",
    "m_axis_tvalid": "The beat is there. It stays until it is taken.",
    "m_axis_tready": "The beat is taken on a clock where this and `m_axis_tvalid` are high.",
    "m_axis_tlast": "The beat ends an output. Outputs come in the order of their inputs.",
}


def weight_port(inner: wiring.Component) -> dict[str, wiring.Member]:
    """The `weights` port of an engine that streams them, which each circuit around it repeats."""
    return {name: member for name, member in inner.signature.members.items() if name == "weights"}


def pass_weights(m: Module, outer: wiring.Component, inner: wiring.Component) -> None:
    for name in weight_port(inner):
        wiring.connect(m, wiring.flipped(getattr(outer, name)), getattr(inner, name))


def loop_ports(positions: int, token_bits: int, pass_bits: int) -> dict[str, wiring.Member]:
    """The ports through which a host loads tokens, starts a run and reads the result."""
    return {
        "token_addr": In(max(1, (positions - 1).bit_length())),
        "token_in": In(token_bits),
        "token_we": In(1),
        "token_out": Out(token_bits),
        "start": In(1),
        "max_passes": In(pass_bits),
        "stop": In(1),
        "busy": Out(1),
        "halted": Out(1),
        "passes": Out(pass_bits),
    }


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """One run, as what a host gives a core's ports and what it must get from them."""

    passes: int
    written: Mapping[int, int] = field(default_factory=dict)
    """The tokens to write before the run, by their address, in order."""
    inputs: Mapping[str, int] = field(default_factory=dict)
    offered: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The words that wait at each input stream."""
    sent: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The words that each output stream gives."""
    outputs: Mapping[str, int] = field(default_factory=dict)
    read: Mapping[int, int] = field(default_factory=dict)
    """Tokens after the run, by their address."""
