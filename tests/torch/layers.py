"""Activations and norms as models code them."""

import torch
import torch.nn.functional as F
from torch import nn

WIDTH = 6


def parameter(*shape):
    return nn.Parameter(torch.rand(shape) + 0.5)


class XIELU(nn.Module):
    def __init__(self):
        super().__init__()
        self.above, self.below = parameter(1), parameter(1)
        self.register_buffer("edge", torch.tensor(-1e-6))

    def forward(self, x):
        negative = (torch.min(x, self.edge).expm1() - x) * (F.softplus(self.below) + 0.5)
        return torch.where(x > 0, F.softplus(self.above) * x * x, negative) + 0.5 * x


class ClampedSwiGlu(nn.Module):
    limit, alpha = 1.5, 1.702

    def forward(self, both):
        gate, up = both[..., ::2].clamp(max=self.limit), both[..., 1::2].clamp(-self.limit, self.limit)
        return (up + 1) * gate * torch.sigmoid(self.alpha * gate)


class Halves(nn.Module):
    def forward(self, x):
        gate, up = x.chunk(2, dim=-1)
        return F.gelu(gate) * up


class Gate(nn.Module):
    def forward(self, gate, up):
        return F.silu(gate) * up


class SnakeBeta(nn.Module):
    def __init__(self):
        super().__init__()
        self.alpha, self.beta = parameter(WIDTH), parameter(WIDTH)

    def forward(self, x):
        flat = x.reshape(x.shape[0], x.shape[1], -1)
        alpha, beta = self.alpha[None, :, None].exp(), self.beta.unsqueeze(0).unsqueeze(-1).exp()
        return (flat + (flat * alpha).sin().pow(2) / (beta + 1e-9)).reshape(x.shape)


class DyT(nn.Module):
    def __init__(self):
        super().__init__()
        self.alpha, self.weight, self.bias = parameter(), parameter(WIDTH), parameter(WIDTH)

    def forward(self, x):
        return torch.tanh(self.alpha * x) * self.weight + self.bias


class PolyNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias, self.eps = parameter(3), parameter(1), 1e-6

    def norm(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)

    def forward(self, x):
        return sum(self.weight[n] * self.norm(x ** (3 - n)) for n in range(3)) + self.bias


class RMSNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = parameter(WIDTH), 1e-6

    def forward(self, x):
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.eps)).to(x.dtype)


class Scaled(nn.Module):
    """It reads attributes, a child's, and whether it is training."""

    def __init__(self):
        super().__init__()
        self.beta, self.options, self.inner = 1.5, {"shifts": [0.25]}, nn.ELU()

    def forward(self, x):
        y = self.inner(x) * torch.sigmoid(self.beta * x) * getattr(self, "gain", 1) + self.options["shifts"][0]
        return y if self.training else 2 * y


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


LAYERS = [XIELU, ClampedSwiGlu, Halves, Gate, SnakeBeta, DyT, PolyNorm, RMSNorm, Scaled]


def results(module, *inputs):
    """Its value, and the gradients of its inputs and parameters."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = module(*inputs)
    seed = torch.linspace(-1, 2, y.numel(), dtype=torch.float64).view(y.shape).to(y.dtype)
    return [y.detach(), *torch.autograd.grad(y, [*inputs, *module.parameters()], seed)]


class Kernels(torch.utils._python_dispatch.TorchDispatchMode):
    """Counts the calls of opreg's."""

    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += op.namespace == "opreg"
        return op(*args, **kwargs or {})


def kernels_in(function, *inputs):
    with Kernels() as kernels:
        function(*inputs)
    return kernels.count
