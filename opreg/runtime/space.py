"""A workspace: blobs, and the nets that were created on them."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from opreg.base.forking import paused_collection
from opreg.base.lru import LruCache
from opreg.errors import OpregError, suggest
from opreg.planner.operations import Operations, Origins
from opreg.proto.caffe2_pb2 import NetDef, OperatorDef
from opreg.registry import registry
from opreg.runtime.blobs import BlobStore
from opreg.runtime.runner import NetRunner

# Larger definitions hold weights, which a cache would keep alive.
_MAX_CACHED_BYTES = 1 << 18


class Workspace(BlobStore):
    def __init__(self, root_folder: str = ".") -> None:
        super().__init__(root_folder)
        self.nets: dict[str, NetRunner] = {}
        self.resets = 0
        self._ran_once: LruCache[NetRunner] = LruCache(256)

    def create_net(
        self,
        net: NetDef,
        origins: Origins | None = None,
        keep: Collection[str] | None = None,
        overwrite: bool = False,
        input_blobs: Iterable[str] = (),
    ) -> NetRunner:
        with self.lock, paused_collection():
            if net.name in self.nets and not overwrite:
                raise OpregError(f"a net named {net.name!r} exists already; pass overwrite=True to replace it")
            ops = Operations.of(net, origins, repeats=True)
            for name in input_blobs:
                self.create(name)
            if keep is not None:
                names = {name for _, inputs, outputs in ops for name in (*inputs, *outputs)}
                keep = [*keep, *names.intersection(net.external_output)]
            runner = self.nets[net.name] = NetRunner(ops, self, keep, created=True)
            for name in runner.versions.writers:
                self.create(name)
            runner.start_counters()  # A checkpoint may be taken before the first run.
            return runner

    def net(self, name: str) -> NetRunner:
        if name not in self.nets:
            raise OpregError(
                f"there is no net {name!r} in the workspace; call CreateNet first.{suggest(name, self.nets)}"
            )
        return self.nets[name]

    def run_once(self, definition: NetDef | OperatorDef, origins: Origins | None = None) -> None:
        text = definition.SerializeToString()
        key = (definition.DESCRIPTOR.name, text, registry.state) if len(text) <= _MAX_CACHED_BYTES else None
        del text
        with self.lock:
            runner = self._ran_once.get(key)
            if runner is None:
                with paused_collection():
                    if isinstance(definition, NetDef):
                        ops = Operations.of(definition, origins)
                    else:
                        ops = Operations([definition], origins=origins)
                    runner = NetRunner(ops, self, created=False)
                if key:
                    self._ran_once.put(key, runner)
            elif origins:
                runner.ops.origins = origins
            (runner.shortcut or runner.run)()
            if not runner.shortcut:
                for name in runner.versions.writers:
                    self.create(name)

    def close(self) -> None:
        """Nets and their workspace refer to each other, so their memory would wait for a garbage collection."""
        with self.lock:
            self.nets.clear()
            self._ran_once.clear()
            self.blobs.clear()
            self.resets += 1

    def __repr__(self) -> str:
        return f"<Workspace with {len(self.blobs)} blobs and {len(self.nets)} nets>"
