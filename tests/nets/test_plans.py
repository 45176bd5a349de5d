import numpy as np
import pytest

from opreg import OpregError, core, workspace


@pytest.fixture
def nets():
    """`start` sets x to 0, `add` adds 1 and says stop from 3 on, and `double` doubles x."""
    start, add, double = core.Net("start"), core.Net("add"), core.Net("double")
    start.Const(0.0, "x")
    add.GE([add.Add(["x", add.Const(1.0)], "x"), add.Const(3.0)], "stop")
    double.Scale("x", "x", scale=2.0)
    return start, add, double


@pytest.mark.parametrize("form", [lambda plan: plan, core.Plan.Proto, lambda plan: plan.Proto().SerializeToString()])
def test_steps_nest_and_repeat(nets, form):
    start, add, double = nets
    plan = core.Plan("plan")
    plan.AddStep(core.ExecutionStep("start", start))
    plan.AddStep(core.execution_step("outer", [core.ExecutionStep("inner", add, num_iter=3), double], num_iter=2))
    plan.AddStep(core.ExecutionStep("never", double, num_iter=0))
    for _ in range(2):
        assert workspace.RunPlan(form(plan))
        assert workspace.FetchBlob("x") == ((0 + 3) * 2 + 3) * 2


@pytest.mark.parametrize(("only_once", "expected"), [(None, 3), (True, 2)])
def test_the_stop_blob_is_read_after_each_net(nets, only_once, expected):
    start, add, double = nets
    loop = core.execution_step("loop", [add, double], should_stop_blob="stop", only_once=only_once)
    space = workspace.C.Workspace()
    space.run(core.execution_step("all", [start, loop]))
    assert space.blobs["x"].fetch() == expected
    assert add.Name() in space.nets
    assert not workspace.Blobs()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"should_stop_blob": "stpo"}, "no net writes it. Did you mean 'stop'"),
        ({"should_stop_blob": "stop", "num_iter": 2}, "both num_iter and should_stop_blob"),
        ({"num_iter": -1}, "0 or more"),
        ({"only_once": True}, "needs a should_stop_blob"),
        ({"network": ["absent"]}, "no net 'absent'"),
        ({"substep": [{}]}, "both nets and substeps"),
        ({"concurrent_substeps": True}, "concurrent_substeps is not supported"),
    ],
)
def test_a_bad_step_is_found_before_anything_runs(nets, fields, message):
    plan = core.Plan(core.ExecutionStep("start", nets[0]))
    plan.AddStep(core.ExecutionStep("bad", nets[1]))
    step = plan.Proto().execution_step[1]
    step.MergeFrom(type(step)(**fields))
    with pytest.raises(OpregError, match=f"step 'bad': .*{message}"):
        workspace.RunPlan(plan)
    assert not workspace.Blobs()


def test_other_mistakes(nets):
    step = core.execution_step("loop", nets, should_stop_blob="x")
    with pytest.raises(OpregError, match="'x' must be one bool, found float32"):
        workspace.RunPlan(step)
    with pytest.raises(OpregError, match="would not see the change"):
        step.SetIter(2)
    with pytest.raises(OpregError, match="not a PlanDef"):
        workspace.RunPlan(b"\xff\xff")


def test_a_workspace_object_has_blobs_and_nets_of_its_own(nets):
    space = workspace.C.Workspace()
    space.create_blob("x").feed(np.float32([1, 2]))
    created = space.create_net(nets[2].Proto().SerializeToString())
    created.run()
    space.nets[nets[2].Name()].run()
    workspace.C.Workspace.current.create_blob("copy").deserialize(space.blobs["x"].serialize("x"))
    assert (workspace.Blobs(), workspace.FetchBlob("copy").tolist()) == (["copy"], [4, 8])
