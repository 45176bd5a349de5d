"""CreateDB and TensorProtosDBInput. A reader's blob holds its whole state, so a checkpoint can hold it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from opreg.errors import OpregError
from opreg.formats import blob_proto, databases
from opreg.formats.databases import Record
from opreg.proto.caffe2_pb2 import DBReaderProto, TensorProtos
from opreg.proto.strings import checked_name
from opreg.registry import Blobs, Direct, Signature, registry


def _from_start(reader: DBReaderProto, count: int) -> list[Record]:
    start = DBReaderProto(source=reader.source, db_type=reader.db_type)
    found = databases.read(start, count, reader.shard_id, reader.num_shards)
    if not found:
        problem = f"it has no record for shard {reader.shard_id}" if reader.shard_id else "the database is empty"
        raise OpregError(f"cannot read {reader.source}: {problem}")
    return found


def create_db(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    shards = {name: op.args[name] for name in ("num_shards", "shard_id")}
    reader = DBReaderProto(source=checked_name(os.path.abspath(op.args["db"])), db_type=op.args["db_type"], **shards)
    databases.move(reader, _from_start(reader, 1)[0])
    blobs.feed(outputs[0], blob_proto.reader_value(reader))


def _take(reader: DBReaderProto, count: int) -> list[Record]:
    """The next records, going round at the end. One more is read, to find where the next call starts."""
    found = databases.read(reader, count + 1, step=reader.num_shards)
    if (missing := count + 1 - len(found)) > 0:
        again = _from_start(reader, missing)
        found += [again[index % len(again)] for index in range(missing)]
    databases.move(reader, found.pop())
    return found


def _tensors(record: Record, count: int, like: Sequence[Any]) -> list[Any]:
    try:
        protos = TensorProtos.FromString(record.value).protos
        tensors: list[Any] = [blob_proto.assemble([blob_proto.decode_tensor(each)]) for each in protos]
    except (DecodeError, UnicodeDecodeError, OpregError) as error:
        raise OpregError(f"the record {record.key[:80]!r} is damaged or not a TensorProtos: {error}") from None
    if len(tensors) != count:
        raise OpregError(f"the record {record.key[:80]!r} holds {len(tensors)} tensor(s), for {count} output(s)")
    for tensor, first in zip(tensors, like):
        if (tensor.shape, tensor.dtype) != (first.shape, first.dtype):
            raise OpregError(
                f"the record {record.key[:80]!r} holds {tensor.dtype} of shape {tensor.shape}, "
                f"where the first of its batch has {first.dtype} of shape {first.shape}"
            )
    return tensors


def read_batch(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
    reader = blob_proto.reader_of(blobs.fetch(inputs[0]))
    if reader is None or not 0 <= reader.shard_id < reader.num_shards or reader.offset < 0:
        raise OpregError(f"the blob {inputs[0]!r} is not a reader from CreateDB")
    rows: list[list[Any]] = []
    records = _take(reader, op.args["batch_size"] or 1)
    with databases.named("read", reader.source):
        for record in records:
            rows.append(_tensors(record, len(outputs), rows[0] if rows else ()))
    for name, column in zip(outputs, zip(*rows)):
        blobs.feed(name, np.stack(column) if op.args["batch_size"] else column[0], op.device)
    blobs.feed(inputs[0], blob_proto.reader_value(reader))


registry.register_implementation("CreateDB", Direct(create_db))
registry.register_implementation("TensorProtosDBInput", Direct(read_batch))
