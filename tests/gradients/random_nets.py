"""Random nets, each built twice: from opreg's operators, and as torch's graph of the same values."""

import numpy as np

from opreg import core
from tests.support import needs

torch = needs("torch")

SHAPES = [(3, 3), (3, 3), (3, 3), (3,), (3, 1), (1, 3), (), (2, 3, 3)]
UNARY = {
    "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid,
    "Softplus": lambda x: torch.log1p(torch.exp(x)),
    "LeakyRelu": torch.nn.functional.leaky_relu,
    "Negative": torch.neg,
    "Sqr": torch.square,
    "Copy": torch.clone,
    "StopGradient": torch.detach,
}
BINARY = {"Add": torch.add, "Sub": torch.sub, "Mul": torch.mul, "Max": lambda a, b: torch.where(a >= b, a, b)}


class TwinNet:
    """`values` has each blob's latest value. Outputs take new names, their input's, or those of earlier results."""

    def __init__(self, rng, length):
        self.rng, self.net, self.results = rng, core.Net("random"), []
        self.inputs = {
            f"x{index}": torch.tensor(rng.uniform(-1, 1, self.pick(SHAPES) if index else (3, 3)), requires_grad=True)
            for index in range(4)
        }
        self.values = dict(self.inputs)
        self.net.AddExternalInput(*self.inputs)
        steps = [self.unary, self.binary, self.add_up] * 3
        steps += [self.divide, self.reduce, self.reshape, self.transpose, self.product, self.dense, self.cut_and_join]
        while len(self.net.Proto().op) < length:
            self.pick(steps)()

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def blob(self, fits=lambda shape: True):
        names = [name for name, value in self.values.items() if fits(tuple(value.shape))]
        return self.pick(names + names[-2:] * 2) if names else None

    def emit(self, op_type, inputs, value, inplace=(), extra=(), **args):
        choice = self.rng.random()
        same = [name for name in inplace if op_type == "Reshape" or self.values[name].shape == value.shape]
        others = [name for name in self.results if name not in inputs]
        if choice < 0.4 and same:
            output = self.pick(same)
        elif choice > 0.85 and others:
            output = self.pick(others)
        else:
            output = f"t{len(self.results)}"
            self.results.append(output)
        getattr(self.net, op_type)(inputs, [output, *extra], **args)
        self.values.pop(output, None)
        self.values[output] = value
        return output

    def unary(self):
        op_type, x = self.pick(list(UNARY)), self.blob()
        self.emit(op_type, [x], UNARY[op_type](self.values[x]), [x])

    def pair(self):
        first = self.blob()
        own = self.values[first].shape[::-1]
        return first, self.blob(lambda shape: all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], own)))

    def binary(self):
        op_type, (a, b) = self.pick(list(BINARY)), self.pair()
        self.emit(op_type, [a, b], BINARY[op_type](self.values[a], self.values[b]), [a, b])

    def divide(self):
        a, b = self.pair()
        b = self.emit("Exp", [b], torch.exp(self.values[b]))
        if a != b:
            self.emit("Div", [a, b], self.values[a] / self.values[b], [a])

    def add_up(self):
        first = self.blob()
        terms = [first] + [self.blob(self.values[first].shape.__eq__) for _ in range(self.rng.integers(3))]
        self.emit("Sum", terms, sum(self.values[name] for name in terms), terms)

    def reduce(self):
        if x := self.blob(len):
            axis, keep = int(self.rng.integers(self.values[x].ndim)), self.pick([False, True])
            self.emit("ReduceMean", [x], self.values[x].mean(axis, keep), axes=[axis], keepdims=keep)

    def reshape(self):
        x = self.blob()
        shape = [*self.values[x].shape[::-1], 1][:3]
        extra = [f"shape{len(self.net.Proto().op)}"][: self.rng.integers(2)]
        self.emit("Reshape", [x], self.values[x].reshape(shape), [x], extra, shape=shape)

    def transpose(self):
        x = self.blob()
        axes = self.rng.permutation(self.values[x].ndim).tolist()
        self.emit("Transpose", [x], self.values[x].permute(axes), axes=axes)

    def product(self):
        a, b = self.blob((3, 3).__eq__), self.blob((3, 3).__eq__)
        if a:
            self.emit("MatMul", [a, b], self.values[a].T @ self.values[b], trans_a=1)

    def dense(self):
        x, w, bias = self.blob((3, 3).__eq__), self.blob((3, 3).__eq__), self.blob((3,).__eq__)
        if x and bias:
            self.emit("FC", [x, w, bias], self.values[x] @ self.values[w].T + self.values[bias])

    def cut_and_join(self):
        if x := self.blob(lambda shape: shape[-1:] == (3,)):
            step = len(self.net.Proto().op)
            names = [f"head{step}", f"tail{step}"]
            self.net.Split(x, names, axis=-1, split=[1, 2])
            self.values.update(zip(names, self.values[x].split([1, 2], -1)))
            parts = self.pick([names[::-1], names[:1] * 3])
            joined = torch.cat([self.values[name] for name in parts], -1)
            self.emit("Concat", parts, joined, extra=[f"sizes{step}"][: self.rng.integers(2)], axis=-1)

    def differentiate(self, orders):
        """Adds backward passes, each of the tanh of the last one's results. Gives torch's value for each gradient."""
        targets, expected = list(self.values.items())[-3:], {}
        for _ in range(orders):
            grads = self.net.AddGradientOperators([self.net.Tanh(name) for name, _ in targets])
            # The zeros give torch a path to every input.
            total = sum(value.tanh().sum() for _, value in targets) + sum(0 * x.sum() for x in self.inputs.values())
            targets = []
            for name, slope in zip(self.inputs, torch.autograd.grad(total, [*self.inputs.values()], create_graph=True)):
                if name in grads:
                    targets.append((str(grads[name]), slope))
                    expected[str(grads[name]), name] = slope.detach().numpy()
                else:
                    assert not np.any(slope.detach().numpy()), f"{name} lacks its gradient"
        return expected
