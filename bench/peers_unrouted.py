"""`bench.peers` without the build: the FPGA's rate is estimated, at the board's target clock."""

from bench.figures import Figures
from bench.peers import BOARD, peer_speeds
from loopwire.boards.board import find_board
from loopwire.boards.fit import design_for
from loopwire.model.model import load_model


def main():
    model = load_model("subleq")
    rate = find_board(BOARD).clock_mhz * 1e6 / design_for(model, BOARD).cycles_per_pass
    speeds = peer_speeds(model.machine)
    with Figures() as figures:
        figures.add(f"{BOARD}: instructions a second, estimated", rate)
        for name, speed in speeds.items():
            figures.add(f"{name}: instructions a second", speed)
        figures.add("over the best peer, estimated", rate / max(speeds.values()), at_least=2)


if __name__ == "__main__":
    main()
