from tests.last_rung import run_to_the_last_rung


def test_a_loop_climbs_the_whole_ladder_on_any_thread_with_or_without_the_gil():
    run_to_the_last_rung("""
from concurrent.futures import ThreadPoolExecutor

opreg.set_num_threads(2)
excess = opreg.ufunc("Excess")
forget_kernels()
batches = [inputs(size) for size in (10, 1 << 18, 1 << 18, 1 << 12)]
for given, value in zip(batches, ThreadPoolExecutor(3).map(lambda given: excess(*given), batches)):
    check(*given, value)
np.setbufsize(1 << 18)  # NumPy keeps the GIL while it converts objects, here for so many that threads share them.
for _ in range(3):
    a, b = inputs()
    check(a, b, excess(a, b, out=np.empty(a.shape, object)))
""")
