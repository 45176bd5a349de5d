import numpy as np
import pytest

from opreg import OpregError, brew, core, optimizer, workspace
from opreg.model_helper import Initializer, ModelHelper, ParameterTags
from opreg.proto import caffe2_pb2
from tests.training import classifier

START = np.array([1.0, -2.0, 3.0])


def bowl():
    """The loss sum(w^2) + sum(b^2), whose gradients are 2 * w and 2 * b."""
    model = ModelHelper()
    fill = Initializer("GivenTensorFill", values=START)
    params = [
        model.create_param(n, [3], fill, tag) for n, tag in (("w", ParameterTags.WEIGHT), ("b", ParameterTags.BIAS))
    ]
    model.AddGradientOperators([model.Sqr(param) for param in params])
    return model


def after(model, steps):
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, steps)
    return workspace.FetchBlobs(model.params)


def sgd(w, state, t):
    return w - 0.1 * 0.5 ** (t // 2) * 2 * w, state


def heavy_ball(w, velocity, t):
    velocity = 0.8 * velocity + 0.1 * 2 * w
    return w - velocity, velocity


def nesterov(w, velocity, t):
    velocity = 0.8 * velocity + 0.1 * 2 * w
    return w - 0.8 * velocity - 0.1 * 2 * w, velocity


def adagrad(w, total, t):
    total = total + (2 * w) ** 2
    return w - 0.1 * 2 * w / (np.sqrt(total) + 1e-4), total


def adam(w, moments, t):
    """As in Caffe2, the counter is raised before the step, and the step adds one again."""
    moments = np.array([[0.9], [0.999]]) * moments + [0.1 * 2 * w, 0.001 * (2 * w) ** 2]
    rate = 0.1 * np.sqrt(1 - 0.999 ** (t + 1)) / (1 - 0.9 ** (t + 1))
    return w - rate * moments[0] / (np.sqrt(moments[1]) + 1e-8), moments


def clipped(w, state, t):
    norm = np.sqrt(2 * np.sum((2 * w) ** 2))
    return w - 0.1 * min(1, 8 / norm) * 2 * w, state


@pytest.mark.parametrize(
    ("step", "build", "keywords"),
    [
        (sgd, optimizer.build_sgd, {"policy": "step", "stepsize": 2, "gamma": 0.5}),
        (heavy_ball, optimizer.build_sgd, {"momentum": 0.8, "nesterov": False}),
        (nesterov, optimizer.build_sgd, {"momentum": 0.8}),
        (adagrad, optimizer.build_adagrad, {}),
        (adam, optimizer.build_adam, {}),
        (clipped, optimizer.build_sgd, {"max_gradient_norm": 8}),
    ],
)
def test_steps_follow_their_definitions(step, build, keywords):
    model, expected, state = bowl(), START, 0.0
    build(model, 0.1, **keywords)
    for t in range(1, 6):
        expected, state = step(expected, state, t)
    np.testing.assert_allclose(after(model, 5), [expected, expected], rtol=1e-5, atol=1e-6)


def test_weight_decay_spares_biases_and_adds_up():
    model = bowl()
    optimizer.add_weight_decay(model, 0.25)
    brew.add_weight_decay(model, 0.75)
    optimizer.build_sgd(model, 0.1)
    np.testing.assert_allclose(after(model, 1), [0.7 * START, 0.8 * START], rtol=1e-6)


def test_parameters_that_share_a_gradient_get_the_same_step():
    model = ModelHelper()
    params = [model.create_param(name, [3], Initializer("GivenTensorFill", values=START)) for name in "ab"]
    model.AddGradientOperators([model.Sum(params, "total").Sqr()])
    optimizer.build_sgd(model, 0.1, momentum=0.5, nesterov=False)
    np.testing.assert_allclose(after(model, 1), [0.6 * START] * 2, rtol=1e-6)


def test_state_has_caffe2s_names():
    model = bowl()
    state = optimizer.build_adam(model, 0.1).get_auxiliary_parameters()
    assert state.local == ["w_first_moment", "w_second_moment", "b_first_moment", "b_second_moment"]
    assert model.GetStateBlobs() == ["w", "b", *state.shared, "iteration_mutex", *state.local]


DECAYS = {"a": 0.1, "b": 0.5}


def decaying(name, weight=None):
    """Its weight has no gradient but the decay, and its rate is 0.5 ** t at step t."""
    model = ModelHelper(name)
    w = model.create_param(weight or f"{name}_w", [1], Initializer("ConstantFill", value=1.0), ParameterTags.WEIGHT)
    model.AddGradientOperators([model.Scale(w, scale=0.0)])
    optimizer.add_weight_decay(model, DECAYS[name])
    built = optimizer.build_sgd(model, 1.0, policy="step", stepsize=1, gamma=0.5)
    model.counter = built.get_auxiliary_parameters().shared[0]
    return model


def decayed(name, steps):
    return pytest.approx(np.prod([1 - DECAYS[name] * 0.5**t for t in range(1, steps + 1)]), rel=1e-6)


def run(models, **steps):
    for model in models:
        for _ in range(steps[model.name]):
            workspace.RunNetOnce(model.net)
    return {model.name: workspace.FetchBlob(model.params[0]).item() for model in models}


def start(*models):
    for model in models:
        workspace.RunNetOnce(model.param_init_net)
    return models


def save(models, path):
    blobs = dict.fromkeys(blob for model in models for blob in model.GetStateBlobs())
    workspace.RunOperatorOnce(core.CreateOperator("Save", list(blobs), [], db=str(path)))


def load(path, outputs=()):
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], list(outputs), db=str(path), load_all=int(not outputs)))


def test_two_models_have_their_own_decay_and_count():
    a, b = start(decaying("a"), decaying("b"))
    assert run([a, b], a=3, b=2) == {"a": decayed("a", 3), "b": decayed("b", 2)}
    assert workspace.FetchBlobs(["optimizer_iteration", b.counter, "wd_0_0"]) == [3, 2, np.float32(0.1)]


def test_a_model_that_came_back_after_a_reset_keeps_its_blobs():
    a = decaying("a")
    workspace.ResetWorkspace()
    run(start(a), a=2)
    assert run([a, *start(decaying("b"))], a=1, b=1) == {"a": decayed("a", 3), "b": decayed("b", 1)}


def test_a_model_that_is_alone_has_caffe2s_names():
    names = ["ONE_0_0", "wd_0_0", "optimizer_iteration", "iteration_mutex"]
    assert [decaying("a").GetStateBlobs() for _ in range(2)] == [["a_w", *names]] * 2
    with workspace.WorkspaceGuard("elsewhere"):
        workspace.ResetWorkspace()
        assert decaying("b").GetStateBlobs() == ["b_w", *names]
    workspace.ResetWorkspace()
    assert decaying("b").GetStateBlobs() == ["b_w", *names]


def test_models_that_train_the_same_weight_count_together_but_decay_apart():
    a, b = start(decaying("a", "w"), decaying("b", "w"))
    assert run([a, b], a=1, b=1)["b"] == pytest.approx((1 - 0.1 * 0.5) * (1 - 0.5 * 0.25))


def test_a_net_s_optimizers_share_its_counter():
    _, b = decaying("a"), decaying("b")
    assert optimizer.build_adam(b, 0.1).get_auxiliary_parameters().shared == [b.counter]
    assert [op.type for op in b.Proto().op].count("AtomicIter") == 1


@pytest.mark.parametrize("how", ["all", "all after init", "named", "before building"])
@pytest.mark.parametrize("resumed", ["ab", "ba", "a", "b"])
def test_models_resume_whatever_the_order_of_building(resumed, how, tmp_path):
    models = start(decaying("a"), decaying("b"))
    run(models, a=3, b=1)
    save([model for model in models if model.name in resumed], tmp_path / "db")
    workspace.ResetWorkspace()
    if how == "before building":
        load(tmp_path / "db")
    models = [decaying(name) for name in resumed]
    if how == "all after init":
        start(*models)
    for model in models if how != "before building" else ():
        load(tmp_path / "db", model.GetStateBlobs() if how == "named" else ())
    expected = {"a": decayed("a", 4), "b": decayed("b", 2)}
    assert run(models, a=1, b=1) == {name: expected[name] for name in resumed}


def test_models_that_were_saved_alone_resume_together(tmp_path):
    for name, steps in ("a", 3), ("b", 1):
        run(models := start(decaying(name)), **{name: steps})
        save(models, tmp_path / name)
        workspace.ResetWorkspace()
    models = [decaying("a"), decaying("b")]
    for name in "ab":
        load(tmp_path / name)
    assert run(models, a=1, b=1) == {"a": decayed("a", 4), "b": decayed("b", 2)}


@pytest.mark.parametrize("named", [False, True])
def test_a_checkpoint_with_one_counter_for_two_models_gives_it_to_both(named, tmp_path):
    state = {"a_w": 1.0, "b_w": 1.0, "ONE_0_0": 1.0, "wd_0_0": 0.5}
    for name, value in state.items():
        workspace.FeedBlob(name, np.float32([value]))
    workspace.FeedBlob("optimizer_iteration", np.int64([2]))
    workspace.FeedBlob("iteration_mutex", np.uint8([]))
    workspace.RunOperatorOnce(core.CreateOperator("Save", workspace.Blobs(), [], db=str(tmp_path / "db")))
    models = [decaying("a"), decaying("b")]
    workspace.ResetWorkspace()
    for model in models:
        load(tmp_path / "db", model.GetStateBlobs() if named else ())
    assert run(models, a=1, b=1) == {"a": 1 - 0.5 * 0.5**3, "b": 1 - 0.5 * 0.5**3}


def test_steps_run_where_the_gradients_are():
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA, 1)):
        model = bowl()
    optimizer.build_sgd(model, 0.1)
    devices = {op.output[0]: op.device_option.device_id for op in [*model.InitProto().op, *model.Proto().op]}
    assert (devices["w"], devices["ONE_1_1"], devices["optimizer_iteration"]) == (1, 1, 0)
    assert model.Proto().op[-1].input[-1].endswith("_lr_gpu1")


def test_the_wrong_order_is_refused():
    with pytest.raises(RuntimeError, match="AddGradientOperators before"):
        optimizer.build_sgd(ModelHelper(), 0.1)
    model = classifier()
    optimizer.build_sgd(model, 0.1, momentun=0.9)
    with pytest.raises(OpregError, match="before the optimizer"):
        optimizer.add_weight_decay(model, 0.1)
    with pytest.raises(OpregError, match="unknown argument 'momentun'"):
        workspace.CreateNet(model.net)


@pytest.mark.parametrize("source", ["created", "filled", "fed first", "fed later"])
def test_adagrad_decays_no_parameter_of_one_axis(source):
    model, shapes = ModelHelper(), {"matrix": [1, 2], "vector": [2]}
    for name, shape in shapes.items():
        if source == "created":
            model.create_param(name, shape, Initializer("ConstantFill", value=1.0), ParameterTags.WEIGHT)
            continue
        model.AddParameter(name, ParameterTags.BIAS if (source, name) == ("fed later", "vector") else None)
        if source == "filled":
            model.param_init_net.ConstantFill([], name, shape=shape, value=1.0)
        elif source == "fed first":
            workspace.FeedBlob(name, np.ones(shape, "f"))
    model.AddGradientOperators([model.Scale(param, scale=0.0) for param in model.params])
    optimizer.build_adagrad(model, 0.1, epsilon=0.5, weight_decay=0.5)
    for name, shape in shapes.items() if source == "fed later" else ():
        workspace.FeedBlob(name, np.ones(shape, "f"))
    matrix, vector = after(model, 1)
    np.testing.assert_allclose(matrix, [[0.95, 0.95]], rtol=1e-6)
    assert vector.tolist() == [1, 1]
