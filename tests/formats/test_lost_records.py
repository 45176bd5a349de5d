"""Each record that is put is stored once, in order, whatever happens on the way."""

import gc
import os
import struct
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from opreg import OpregError, core
from opreg.formats import minidb
from tests.support import ROOT, needs

Mode = core.C.Mode
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's resource limits")


@pytest.fixture(params=["minidb", "lmdb"])
def db_type(request):
    if request.param == "lmdb":
        needs("lmdb")
    return request.param


def stored(db_type, path):
    cursor, found = core.C.create_db(db_type, path, Mode.read).new_cursor(), []
    while cursor.valid():
        found.append((cursor.key(), cursor.value()))
        cursor.next()
    return found


def keys(db_type, path):
    return [key.decode() for key, _ in stored(db_type, path)]


def add(db_type, path, pairs, mode=Mode.write):
    transaction = core.C.create_db(db_type, path, mode).new_transaction()
    for pair in pairs:
        transaction.put(*pair)
    transaction.commit()


def as_file(pairs):
    return b"".join(struct.pack("<ii", len(key), len(value)) + key + value for key, value in pairs)


PRELUDE = """
import os, resource, signal, sys
import pytest
from opreg import OpregError, core
db_type, path = sys.argv[1:]
db = core.C.create_db(db_type, path, core.C.Mode.write)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
def disk(size=resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
def holding(keys, size=1):
    transaction = db.new_transaction()
    for key in keys:
        transaction.put(key, b"x" * size)
    return transaction
"""


def run(db_type, path, script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), db_type, str(path)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stderr


@needs_linux
@pytest.mark.parametrize(
    ("failure", "retry"),
    [
        ("with pytest.raises(OpregError, match='cannot write'): last.commit()", "last.commit(); os._exit(0)"),
        ("with pytest.raises(OpregError, match='cannot write'): db.close()", "db.close(); os._exit(0)"),
        ("del last", "db.close(); os._exit(0)"),
        ("del last", "sys.exit()"),
    ],
    ids=["commit", "close", "deleted, then close", "deleted, then exit"],
)
def test_records_that_met_a_full_disk_are_stored_by_the_next_try(db_type, failure, retry, tmp_path):
    start = "holding('a').commit(); last = holding('bcd', 50_000); disk(100_000)"
    run(db_type, tmp_path / "db", f"{start}\n{failure}\ndisk(); {retry}")
    assert stored(db_type, tmp_path / "db") == [(b"a", b"x"), *((key, b"x" * 50_000) for key in (b"b", b"c", b"d"))]


@needs_linux
def test_a_database_that_is_begun_again_gets_no_records_of_the_failed_try(db_type, tmp_path):
    script = """
        failed = holding("abc", 50_000)
        disk(100_000)
        pytest.raises(OpregError, failed.commit)
        disk()
        db = core.C.create_db(db_type, path, core.C.Mode.new)
        holding("de").commit()
    """
    run(db_type, tmp_path / "db", script)
    assert keys(db_type, tmp_path / "db") == ["d", "e"]


def test_a_key_that_is_too_long_holds_up_no_other(tmp_path):
    needs("lmdb")
    transaction = core.C.create_db("lmdb", tmp_path / "db", Mode.new).new_transaction()
    transaction.put("a", "1")
    with pytest.raises(OpregError, match="a key must have 1 to"):
        transaction.put("k" * 70_000, "2")
    transaction.commit()
    assert keys("lmdb", tmp_path / "db") == ["a"]


@needs_linux
def test_a_forked_child_stores_only_its_own_records(tmp_path):
    script = """
        first = holding("ab")
        for act in (lambda: None, first.commit, db.close, lambda: first.put("c", "x")):
            if not (child := os.fork()):
                act()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
    """
    run("minidb", tmp_path / "db", script)
    assert keys("minidb", tmp_path / "db") == ["c", "a", "b"]


def test_close_commits_in_the_order_in_which_transactions_were_made(db_type, tmp_path):
    db = core.C.create_db(db_type, tmp_path / "db", Mode.new)
    transactions = [db.new_transaction() for _ in range(30)]
    for number, transaction in reversed(list(enumerate(transactions))):
        transaction.put("same", str(number))
    db.close()
    values = [int(value) for _, value in stored(db_type, tmp_path / "db")]
    assert values == (list(range(30)) if db_type == "minidb" else [29])


@needs_linux
def test_the_exit_commits_in_that_order_too(tmp_path):
    run("minidb", tmp_path / "db", "transactions = [holding(key) for key in 'abcdefgh']")
    assert keys("minidb", tmp_path / "db") == list("abcdefgh")


def test_a_transaction_that_is_collected_during_a_read_is_stored_by_close(tmp_path):
    db = core.C.create_db("minidb", tmp_path / "db", Mode.new)
    transaction = db.new_transaction()
    transaction.put("a", "1")
    with minidb.records(str(tmp_path / "db")):
        del transaction
        gc.collect()
    db.close()
    assert keys("minidb", tmp_path / "db") == ["a"]


@needs_linux
def test_processes_write_and_read_one_growing_database(db_type, tmp_path):
    script = """
        holding(["0"], 300_000).commit()
        children = []
        for name in "abc":
            if not (child := os.fork()):
                for number in range(15):
                    holding([f"{name}{number:02}"], 300_000).commit()
                os._exit(0)
            children.append(child)
        while children:
            cursor = db.new_cursor()
            while cursor.valid():
                assert cursor.value() == b"x" * 300_000
                cursor.next()
            children = [child for child in children if not os.waitpid(child, os.WNOHANG)[0]]
    """
    run(db_type, tmp_path / "db", script)
    assert sorted(keys(db_type, tmp_path / "db")) == ["0", *(f"{name}{n:02}" for name in "abc" for n in range(15))]


def samples(rng):
    """Values that are text, random bytes, sparse pixels and small integers, which look most like lengths."""
    values = [b"text" * 9, rng.bytes(40), bytes(9) + b"\3\0\0\0" * 5, rng.integers(0, 9, 12, np.int32).tobytes()]
    return [(b"key%d" % number, value) for number, value in enumerate(values * 2, 7)]


def test_records_follow_the_whole_ones_wherever_a_minidb_was_cut(rng, tmp_path):
    pairs, path = samples(rng)[:4], tmp_path / "db"
    content = as_file(pairs)
    for size in range(len(content)):
        path.write_bytes(content[:size])
        add("minidb", path, [(b"new", b"1")])
        whole = [pair for count, pair in enumerate(pairs, 1) if len(as_file(pairs[:count])) <= size]
        assert path.read_bytes() == as_file([*whole, (b"new", b"1")])
        if size > (end := len(as_file(whole))):
            assert (tmp_path / f"db.cut-at-{end}").read_bytes() == content[end:size]


def test_a_cut_that_comes_after_opening_is_seen(tmp_path):
    transaction = core.C.create_db("minidb", tmp_path / "db", Mode.new).new_transaction()
    with open(tmp_path / "db", "ab") as other_writer:
        other_writer.write(as_file([(b"a", b"1"), (b"b", b"long value")])[:-3])
    transaction.put("c", "3")
    transaction.commit()
    assert keys("minidb", tmp_path / "db") == ["a", "c"]


@pytest.mark.parametrize("binary_keys", [False, True])
@pytest.mark.parametrize("cut", [0, 5])
def test_a_minidb_that_is_damaged_in_the_middle_loses_no_byte(binary_keys, cut, rng, tmp_path):
    pairs = [(struct.pack(">i", n) if binary_keys else key, value) for n, (key, value) in enumerate(samples(rng))]
    path, content, refused = tmp_path / "db", as_file(pairs)[: -cut or None], 0
    for record in range(len(pairs) - 1 - bool(cut)):
        for bit in range(64):
            damaged = bytearray(content)
            damaged[len(as_file(pairs[:record])) + bit // 8] ^= 1 << bit % 8
            path.write_bytes(damaged)
            os.utime(path, (0, 64 * record + bit))  # These writes come faster than the clock ticks.
            try:
                core.C.create_db("minidb", path, Mode.write)
            except OpregError as error:
                refused += "damaged at or before byte" in str(error)
            # A wrong length may happen to end on a later record. The file then reads as whole, or as only cut.
            assert path.read_bytes() in (damaged, damaged[: len(as_file(pairs[:-1]))] if cut else damaged)
    assert refused > 0.95 * 64 * (len(pairs) - 1 - bool(cut))


@pytest.mark.parametrize("content", [b"hi\n", b"name,label\n" * 9, bytes(64), np.int32([4, 900, 1, 2]).tobytes()])
def test_another_kind_of_file_is_left_alone(content, tmp_path):
    (tmp_path / "db").write_bytes(content)
    with pytest.raises(OpregError, match="or not a minidb"):
        add("minidb", tmp_path / "db", [("a", "1")])
    assert (tmp_path / "db").read_bytes() == content


@needs_linux
def test_an_lmdb_grows_under_a_limit_on_address_space(tmp_path):
    lmdb = needs("lmdb")
    lmdb.open(str(tmp_path / "db"), map_size=1 << 40).close()  # The file remembers this size.
    script = """
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
        holding("abc", 5 << 20).commit()
        assert len(db.new_cursor().value()) == 5 << 20
    """
    run("lmdb", tmp_path / "db", script)
    assert keys("lmdb", tmp_path / "db") == ["a", "b", "c"]


def test_a_transaction_that_outgrows_its_room_starts_again(tmp_path):
    """Each small change copies a page, so these take far more than their own size."""
    lmdb = needs("lmdb")
    names = [b"%05d" % number for number in range(3000)]
    add("lmdb", tmp_path / "db", [(name, bytes(1500)) for name in names])
    add("lmdb", tmp_path / "db", [(name + b"+", b"1") for name in names])
    with lmdb.open(str(tmp_path / "db"), readonly=True) as database, database.begin() as transaction:
        assert dict(transaction.cursor()) == {n: bytes(1500) for n in names} | {n + b"+": b"1" for n in names}


def test_an_open_cursor_sees_what_another_program_has_added_to_an_lmdb(tmp_path):
    lmdb = needs("lmdb")
    add("lmdb", tmp_path / "db", [("a", "1")])
    cursor = core.C.create_db("lmdb", tmp_path / "db", Mode.read).new_cursor()
    with lmdb.open(str(tmp_path / "db"), map_size=1 << 26) as database, database.begin(write=True) as transaction:
        transaction.put(b"b", bytes(1 << 23))
    cursor.next()
    assert cursor.value() == bytes(1 << 23)
