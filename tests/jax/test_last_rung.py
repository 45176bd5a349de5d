from tests.last_rung import run_to_the_last_rung
from tests.support import needs

needs("jax")


def test_xlas_threads_climb_the_whole_ladder_and_let_the_process_end():
    run_to_the_last_rung("""
from concurrent.futures import ThreadPoolExecutor
import jax, opreg.jax

opreg.set_num_threads(2)
excess = opreg.jax.function("Excess")
both = jax.jit(lambda a, b: (excess(a, b), jax.grad(lambda a: excess(a, b).sum())(a)))
a, b = inputs()
check(a, b, both(a, b)[0])
assert callers - {threading.get_ident()}
forget_kernels()
batches = [inputs() for _ in range(3)]
for given, (value, slope) in zip(batches, ThreadPoolExecutor(3).map(lambda given: both(*given), batches)):
    check(*given, value, slope)
both(*inputs())  # JAX does not wait for it.
""")
