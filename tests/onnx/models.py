"""Small models and nets, and running them on both sides."""

import numpy as np

from opreg import core, workspace
from tests.support import needs

onnx = needs("onnx")
onnxruntime = needs("onnxruntime")


def model_of(nodes, inputs, outputs=("Y",), opset=20, weights=None):
    """An input is an array, or a shape of float32."""
    helper = onnx.helper

    def declare(name, given):
        if isinstance(given, tuple):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, given)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(given.dtype), given.shape)

    graph = helper.make_graph(
        nodes,
        "model",
        [declare(name, given) for name, given in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def node(op_type, inputs="X", outputs="Y", **attributes):
    return onnx.helper.make_node(op_type, inputs.split(","), outputs.split(","), **attributes)


def in_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})


def one_op_net(op_type, feeds, outputs=1, **args):
    net = core.Net("net")
    net.Proto().op.append(core.CreateOperator(op_type, list(feeds), [f"Y{i}" for i in range(outputs)], **args))
    net.Proto().external_output.extend(net.Proto().op[0].output)
    return net


def in_opreg(net, feeds, outputs=None):
    for name, array in feeds.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(outputs or getattr(net, "Proto", lambda: net)().external_output)


def assert_same(found, expected, rtol=1e-5, atol=1e-6):
    for a, b in zip(found, expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype.kind in "iub":
            np.testing.assert_array_equal(a, b)
        else:
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), rtol, atol)
