import pytest

from loopwire.machines.errors import LoopwireError
from loopwire.machines.token_file import read_program, read_states


def read(tmp_path, content):
    path = tmp_path / "states.txt"
    path.write_bytes(content)
    return read_states(path, 4, 256).tolist()


@pytest.mark.parametrize(
    "content",
    [
        b"0 1 2 255\n0 2 1 7",
        b"0.0 1.0 2.0 2.55e+02\n0 2 1 7.000e+00\n",
        b"\xef\xbb\xbf0,1,2,255,\r\n,,,\r\n0, 2 ,1,007\r\n",
        b'0;1;2;255;\n"0","2","1","7" # was #N/A\n',
        b"# pc, then memory\n\n 0\t1  2 255 # first\r0 2 1 7\n\n",
    ],
)
def test_spellings(tmp_path, content):
    assert read(tmp_path, content) == [[0, 1, 2, 255], [0, 2, 1, 7]]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"# nothing\n", "no states"),
        (b"0 1 2 3\n\n0 1 2\n", "line 3: a state has 4 tokens, not 3"),
        (b"0 1 2 256", "line 1: '256' is not a token id"),
        (b"0 1 2 -1", "'-1' is not a token id"),
        (b"0 1 2 1.5", "'1.5' is not a token id"),
        (b"0 1 2 3\n#DIV/0!,1,2,3", "line 2: #DIV/0! is a spreadsheet's error"),
        (b"0,0;1,0", "'0,0' is not a token id"),
        (b'0,1,"2,003"', "'\"2' is not a token id"),
        (b"0,1,,2,3", "'' is not a token id"),
        ("0 1 2 3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_mistakes(tmp_path, content, problem):
    with pytest.raises(LoopwireError, match=problem):
        read(tmp_path, content)


@pytest.mark.parametrize("program", [5, None])
def test_a_program_that_is_no_list_is_refused(program):
    with pytest.raises(LoopwireError, match=f"token ids or a file of them, not {program}"):
        read_program(program, 256, range(1, 5))
