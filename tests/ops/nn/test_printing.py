import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import OpregError, core, workspace
from tests.support import run_op


def run(op_type, blob, value, times=1, **args):
    workspace.FeedBlob(blob, value)
    net = core.Net("shown")
    getattr(net, op_type)([blob], [], **args)
    workspace.CreateNet(net)
    workspace.RunNet(net, times)


def test_print_shows_the_first_elements_on_every_nth_run(capsys):
    run("Print", "x", np.float32([[0.1, 2], [3, 4]]), times=4, limit=3, every_n=3)
    assert capsys.readouterr().err == "Tensor x of type float32. Dims: (2,2,): 0.1,2.0,3.0\n" * 2


def test_print_takes_text(capsys):
    run("Print", "x", "words")
    assert capsys.readouterr().err == "Tensor x of type string. Dims: (): b'words'\n"


def test_files_under_the_root_get_a_line_for_each_run(tmp_path):
    workspace.ResetWorkspace(str(tmp_path))
    run("Print", "scope/count", np.array(7, np.int32), times=2, to_file=1)
    run("Summarize", "w", np.float32([1, 3, 5]), times=2, to_file=1)
    assert (tmp_path / "scope" / "count.log").read_text() == "Tensor scope/count of type int32. Dims: (): 7\n" * 2
    assert (tmp_path / "w.summary").read_text() == "1.0 5.0 3.0 2.0\n" * 2


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    workspace.ResetWorkspace(str(tmp_path / "root"))
    (tmp_path / "root" / "x.log").mkdir(parents=True)
    with pytest.raises(OpregError, match=r"cannot write .*x\.log"):
        run("Print", "x", np.ones(1), to_file=1)
    with pytest.raises(OpregError, match="outside the workspace's root folder"):
        run("Print", "../x", np.ones(1), to_file=1)
    assert not (tmp_path / "x.log").exists()


def test_summarize_survives_a_large_mean_and_a_lone_element():
    assert_allclose(run_op("Summarize", np.float32([1e6 - 1, 1e6, 1e6 + 1])), [1e6 - 1, 1e6 + 1, 1e6, 1])
    assert run_op("Summarize", np.float16([2])).tolist() == [2, 2, 2, 0]


@pytest.mark.parametrize("value", [np.float32([]), np.int32([1]), "text"])
def test_summarize_needs_floating_point_numbers(value):
    with pytest.raises(OpregError, match="at least one floating-point number"):
        run_op("Summarize", value)
