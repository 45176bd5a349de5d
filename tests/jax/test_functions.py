"""opreg.jax under JAX's transformations, against finite differences, NumPy and the same formula in plain JAX."""

import subprocess
import sys

import numpy as np
import pytest

import opreg
from opreg import OpregError
from opreg.registry import registry
from opreg.runtime.eager import run_operator
from tests.support import ROOT, needs

jax, jnp, test_util = needs("jax"), needs("jax.numpy"), needs("jax.test_util")
function = needs("opreg.jax").function

ACTIVATIONS = [
    schema for schema in registry.schemas() if schema.family == "activation" and "Gradient" not in schema.name
]
both_engines = pytest.mark.parametrize("engine", ["", "lax"])
close = np.testing.assert_allclose


def snake(engine):
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
    return function("Snake", engine=engine)


def plain_snake(x, a=1.0):
    return x + jnp.sin(a * x) ** 2 / a


def operands(schema, rng):
    shapes = [(4,) if port.per_channel else (3, 4) for port in schema.inputs if not port.optional]
    args = {arg.name: 2 for arg in schema.args if arg.required}
    return [2 * rng.standard_normal(shape) for shape in shapes], args


def test_every_activation_has_its_values_and_two_derivatives(rng):
    cases = {schema.name: operands(schema, rng) for schema in ACTIVATIONS}
    inputs = {name: arrays for name, (arrays, _) in cases.items()}

    def together(engine):  # XLA compiles one large program much sooner than many small ones.
        functions = {name: function(name, engine=engine, **args) for name, (_, args) in cases.items()}
        return jax.jit(lambda inputs: {name: f(*inputs[name]) for name, f in functions.items()})

    with jax.enable_x64():
        for engine in "", "lax":
            for name, found in together(engine)(inputs).items():
                close(found, run_operator(name, *cases[name])[0], 1e-14, err_msg=name, strict=True)
        test_util.check_grads(together(""), [inputs], order=2, eps=1e-6)


@both_engines
def test_traced_arguments_under_each_transformation(engine, rng):
    x, a = rng.standard_normal((5, 3)).astype("f"), np.array([0.5, 1.2, 2], "f")

    @jax.jit(static_argnums=0)
    def transformed(f, x, a):
        def loss(x, a):
            return (f(x, a=a) ** 2).sum()

        return [
            jax.value_and_grad(loss, (0, 1))(x, a),
            jax.jvp(f, (x, a[0]), (x, a[1])),
            jax.hessian(loss, (0, 1))(x[:2], a),
            jax.vmap(jax.grad(loss, 1), (0, None))(x, a),
            jax.vmap(f, (None, 0), 2)(x, a),
            jax.vmap(jax.grad(jax.grad(jax.grad(f))))(x[0]),
            jax.linear_transpose(jax.vjp(f, x, a)[1], x)((x, a)),
            jax.grad(lambda a: jax.lax.scan(lambda c, row: (jax.checkpoint(f)(c + row, a), None), a, x)[0].sum())(a),
        ]

    found, expected = (jax.tree.leaves(transformed(f, x, a)) for f in (snake(engine), plain_snake))
    for ours, theirs in zip(found, expected, strict=True):
        close(ours, theirs, 1e-4, 1e-4, strict=True)


@both_engines
def test_slopes_are_exact_and_select(engine):
    close(jax.grad(function("Sigmoid", engine=engine))(20.0), np.exp(-20), 1e-6)
    x = jnp.array([-1.0, -0.0, 2.0, jnp.nan])
    for name, expected in {"Relu": [0, 0, np.inf, np.nan], "LeakyRelu": [np.inf] * 3 + [np.nan]}.items():
        f, seed = function(name, engine=engine), jnp.full(4, jnp.inf)
        close(jax.vjp(f, x)[1](seed)[0], expected)
        close(jax.jvp(f, [x], [seed])[1], expected)
    assert jax.jit(jax.grad(function("LeakyRelu", engine=engine)))(-0.0) == 1


@both_engines
def test_parameters_stay_float32_beside_narrow_data(engine):
    x, f = jnp.full(4096, 30, jnp.bfloat16), snake(engine)
    y, slope = jax.value_and_grad(lambda a: f(x, a).astype("f").sum())(jnp.float32(1.003))
    assert (f(x).dtype, slope.dtype) == (jnp.bfloat16, jnp.float32)
    close(slope, 4096 * jax.grad(plain_snake, 1)(30.0, 1.003), 1e-4)
    close(y, 4096 * plain_snake(30.0, 1.003), 2**-8)
    capped = function("ClippedRelu", engine=engine, z=0.1)
    assert not jax.jit(jax.grad(lambda x: capped(x).sum()))(x).any()


@both_engines
def test_learned_inputs_and_rows_in_batches(engine, rng):
    x, slope = rng.standard_normal((2, 5, 3)).astype("f"), np.array([0.1, 0.2, 0.3], "f")
    prelu = function("PRelu", engine=engine, channel_axis=-1)
    close(prelu(x, slope), np.where(x < 0, slope * x, x))
    cube = x[:, :3]
    close(function("LeakyRelu", engine=engine, channel_axis=1)(cube, slope), np.maximum(cube, slope[:, None] * cube))
    each = jax.jit(jax.vmap(jax.grad(lambda w, x: prelu(x, w).sum()), (None, 0)))(slope, x)
    close(each, np.minimum(x, 0).sum(1), 1e-6)
    softmax = function("Softmax", engine=engine, axis=-1)
    close(*(jax.jit(jax.vmap(jax.hessian(f), 1))(x[0]) for f in (softmax, jax.nn.softmax)), 1e-4, 1e-6)
    clip = function("Clip", engine=engine)
    low, high = jax.jit(jax.grad(lambda low, high: clip(x, min=low, max=high).sum(), (0, 1)))(-1.0, 0.5)
    assert (low, high) == ((x < -1).sum(), (x > 0.5).sum())
    assert jax.grad(lambda w: prelu(x[:0], w).sum())(slope).tolist() == [0, 0, 0]


def test_kernels_keep_subnormals_and_give_xla_its_flags_back():
    x = np.full(1 << 20, -100, "f")
    y, flushed = jax.jit(lambda x: (y := function("Sigmoid")(x), y * 2))(x)
    close(np.asarray(y)[[0, -1]], np.exp(-100), 0.03)
    assert not np.asarray(flushed).any()


def test_an_exported_function_needs_no_opreg():
    f, x = jax.jit(jax.grad(lambda x: function("Mish")(x).sum())), jnp.linspace(-20, 20, 9)
    assert "custom_call @opreg" in f.lower(x).as_text()
    exported = jax.export.export(f)(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f"))
    assert "custom_call @opreg" not in exported.mlir_module()
    close(exported.call(x), f(x), 1e-5)
    for platform in "cuda", "tpu":
        assert "custom_call" not in f.trace(x).lower(lowering_platforms=(platform,)).as_text()


def test_several_devices():
    script = """if True:
        import jax, numpy as np, opreg.jax
        jax.config.update("jax_num_cpu_devices", 2)
        f, x = opreg.jax.function("LeakyRelu"), np.arange(-5, 3, dtype="f").reshape(4, 2)
        with jax.set_mesh(jax.make_mesh((2,), ("i",))):
            x = jax.device_put(x, jax.P("i"))
            for each in f, jax.shard_map(f, out_specs=jax.P("i")):
                assert jax.typeof(each(x, jax.numpy.ones(2))).sharding.spec[0] == "i"
                assert jax.jit(jax.grad(lambda a, x: each(x, a).sum()))(jax.numpy.ones(2), x).tolist() == [-9, -6]
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: function("Mush"), "Did you mean 'Mish'"),
        (lambda x: function("FC"), "neither an activation nor a formula"),
        (lambda x: function("Elu", alpah=1), "Elu: unknown argument 'alpah'"),
        (lambda x: function("Elu", engine="xla"), "engine must be 'lax'"),
        (lambda x: function("Elu")(x, 1.0, alpha=2.0), "'alpha' is given twice"),
        (lambda x: function("Elu")(x, alpha=jnp.ones(2)), r"has shape \(2,\), which does not fit"),
        (lambda x: function("Relu")(x.astype(int)), "X must hold floats, found int32"),
        (lambda x: function("Relu")("x"), "X must be an array of numbers"),
        (lambda x: function("Relu")(x, x), "number of inputs must be 1"),
        (lambda x: function("SwiGlu")(x, x[:2]), "must have the shape of A"),
        (lambda x: function("ClippedRelu")(x, z=-1), "must satisfy"),
        (lambda x: function("PRelu", channel_axis=2), "channel_axis must be 1 or -1"),
        (lambda x: function("Glu")(x), "even size"),
        (lambda x: jax.jit(function("Gelu"))(x, fast_gelu=True), "only floats can be traced"),
    ],
)
def test_bad_uses(use, message):
    with pytest.raises(OpregError, match=message):
        use(jnp.ones(3))


def test_nan_spoils_the_gradient_of_its_pool():
    f = opreg.jax.function("Maxout", pool_size=2)
    found = jax.grad(lambda x: f(x).sum())(np.float32([[np.nan, 1, 2, 3]]))
    np.testing.assert_array_equal(found, [[np.nan, np.nan, 0, 1]])
