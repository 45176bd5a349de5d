"""DTensors over two ranks, which threads stand in for."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import opreg
from tests.support import needs

torch = needs("torch")

from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor, init_device_mesh  # noqa: E402
from torch.testing._internal.distributed import multi_threaded_pg  # noqa: E402

from opreg.torch import function, module  # noqa: E402

X = torch.linspace(-2, 3, 15).view(3, 5)


def on_one_rank(rank, store):
    torch.distributed.init_process_group("threaded", rank=rank, world_size=2, store=store)
    try:
        mesh = init_device_mesh("cpu", (2,))
        halves = DTensor.from_local(X / 2, mesh, [Partial()])
        for name, formula in [
            ("Wave", lambda x, a: (a * x).sin()),
            ("Centred", lambda x, a: a * (x - x.mean(1, True))),
        ]:
            for x in (distribute_tensor(X, mesh, [Shard(0)]), distribute_tensor(X, mesh, [Shard(1)]), halves):
                layer, whole = module(name, 5, "a", a=[1, 2, 3, 4, 5]), X.clone().requires_grad_()
                y, expected = layer(x.requires_grad_()).full_tensor(), formula(whole, layer.a)
                dx, da = torch.autograd.grad((y * X).sum(), (x, layer.a))
                wanted = expected, *torch.autograd.grad((expected * X).sum(), (whole, layer.a))
                torch.testing.assert_close((y, dx.full_tensor(), da), wanted)
        columns = distribute_tensor(X, mesh, [Shard(1)])
        assert function("SwiGlu")(columns, columns).placements == (Shard(1),)
        with pytest.raises(opreg.OpregError, match="full_tensor"):
            function("Softmax")(columns)
    except BaseException as error:
        multi_threaded_pg.ProcessLocalGroup.exception_handle(error)  # The other rank would wait for ever.
        raise
    finally:
        torch.distributed.destroy_process_group()


def test_values_and_gradients_are_those_of_the_whole_tensor():
    opreg.define("Wave", "sin(a * X)", a=1.0)
    opreg.define("Centred", "a * (X - mean(X))", a=1.0)
    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    multi_threaded_pg._install_threaded_pg()
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(on_one_rank, range(2), [torch.distributed.HashStore()] * 2))
    finally:
        multi_threaded_pg._uninstall_threaded_pg()
        torch._C._distributed_c10d._set_thread_isolation_mode(False)
