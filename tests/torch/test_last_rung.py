from tests.last_rung import run_to_the_last_rung
from tests.support import needs

needs("torch")


def test_pytorchs_threads_climb_the_whole_ladder_in_eager_compiled_and_saved_graphs():
    run_to_the_last_rung("""
import torch, opreg.torch

def reloaded(save, load, graph):
    save(graph, file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()))

torch.set_num_threads(2)
layer, example = opreg.torch.module("Excess"), tuple(map(torch.from_numpy, inputs()))
traced = reloaded(torch.jit.save, torch.jit.load, torch.jit.trace(layer, example))
exported = reloaded(torch.export.save, torch.export.load, torch.export.export(layer, example)).module()
for model in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager"), traced, exported):
    forget_kernels()
    a, b = inputs()
    value = model(x := torch.tensor(a, requires_grad=True), torch.from_numpy(b))
    check(a, b, value.detach(), *torch.autograd.grad(value.sum(), x))
    assert len(callers) > 1
""")
