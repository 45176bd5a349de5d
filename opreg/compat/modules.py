"""Caffe2's module names, and the modules of opreg that stand behind them."""

from __future__ import annotations

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from opreg.errors import OpregError, UnknownNameError, suggest
from opreg.registry.left_out import left_out

_PACKAGES = ("caffe2.proto", "caffe2.python", "caffe2.python.modeling", "caffe2.python.predictor")
_MODULES = {
    "caffe2.proto.caffe2_pb2": "opreg.proto.caffe2_pb2",
    "caffe2.python.brew": "opreg.brew",
    "caffe2.python.cnn": "opreg.compat.cnn",
    "caffe2.python.core": "opreg.core",
    "caffe2.python.device_checker": "opreg.compat.device_checker",
    "caffe2.python.functional": "opreg.compat.functional",
    "caffe2.python.gradient_checker": "opreg.gradient_checker",
    "caffe2.python.model_helper": "opreg.model_helper",
    "caffe2.python.modeling.initializers": "opreg.model_helper",
    "caffe2.python.modeling.parameter_info": "opreg.model_helper",
    "caffe2.python.net_drawer": "opreg.net_drawer",
    "caffe2.python.optimizer": "opreg.optimizer",
    "caffe2.python.predictor.mobile_exporter": "opreg.predictor.mobile_exporter",
    "caffe2.python.predictor.predictor_exporter": "opreg.predictor.predictor_exporter",
    "caffe2.python.scope": "opreg.nets.scopes",
    "caffe2.python.utils": "opreg.compat.utils",
    "caffe2.python.visualize": "opreg.compat.visualize",
    "caffe2.python.workspace": "opreg.compat.workspace",
}
_LEFT_OUT = {
    "data_parallel_model": "use opreg.distributed",
    "onnx": "use opreg.onnx",
    **dict.fromkeys(("layers", "layer_model_helper", "schema"), "layers and schema are left out; use brew"),
    **dict.fromkeys(("rnn_cell", "gru_cell", "recurrent"), "recurrent nets are left out"),
    **dict.fromkeys(("control", "net_builder", "task"), "control flow is left out; use core.Plan, or a Python loop"),
}


class MissingModuleError(OpregError, ImportError):
    """Not a ModuleNotFoundError, whose message `from package import module` would replace."""


def _children(package: str) -> list[str]:
    return sorted(name.rpartition(".")[2] for name in (*_PACKAGES, *_MODULES) if name.rpartition(".")[0] == package)


class _StandIn(ModuleType):
    """Forwards to a module of opreg, or imports a package's modules on first use."""

    def __getattr__(self, name: str) -> Any:
        own = self.__name__
        if name in _children(own):
            return importlib.import_module(f"{own}.{name}")
        if own in _MODULES and (name == "__all__" or not name.startswith("__")):
            module = importlib.import_module(_MODULES[own])
            if hasattr(module, name):
                return getattr(module, name)
            if name == "__all__":
                return dir(self)
        advice = "" if name.startswith("_") else left_out(name) or suggest(name, dir(self))
        raise UnknownNameError(f"opreg does not provide {own}.{name}.{advice}")

    def __dir__(self) -> list[str]:
        if self.__name__ not in _MODULES:
            return _children(self.__name__)
        module = importlib.import_module(_MODULES[self.__name__])
        return [name for name in getattr(module, "__all__", dir(module)) if not name.startswith("_")]


class Finder:
    """Finds and loads every module under `caffe2`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("caffe2."):
            return None
        if name not in _MODULES and name not in _PACKAGES:
            package, _, leaf = name.rpartition(".")
            advice = _LEFT_OUT.get(leaf) or f"{package} has {', '.join(_children(package))}"
            raise MissingModuleError(f"opreg does not provide {name}; {advice}")
        return ModuleSpec(name, self, is_package=name in _PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass
