import threading
import time

import pytest

from model_core.errors import BadInput
from pipeline.errors import StoreFailed
from pipeline.run.folder import RunFolder
from pipeline.run.workers import explained
from pipeline.storage import lease
from pipeline.storage.location import LockHeld, locate


@pytest.fixture(autouse=True)
def quick_lease(monkeypatch):
    monkeypatch.setattr(lease, "BEAT_S", 0.1)
    monkeypatch.setattr(lease, "DEAD_S", 1.0)


def test_a_disk_and_a_bucket_behave_alike(anywhere):
    file, other = anywhere / "a/b c.json", anywhere / "ab/d"
    assert not file.exists() and not anywhere.names() and file.read_json(None) is None
    file.write_json([1])
    stamps = file.parent.stamps()
    file.write_json([1, 2])
    file.copy(other)
    assert file.parent.stamps().keys() == stamps.keys() == {"b c.json"} and file.parent.stamps() != stamps
    assert anywhere.names() == {"a", "ab"} and not (anywhere / "a").exists()
    assert file.parent.sizes([file.name, "lost"]) == {file.name: 6} and not (anywhere / "lost").sizes([file.name])
    with other.open() as opened:
        assert (opened.seek(-2, 2), opened.read()) == (4, b"2]")
    (anywhere / "a").remove_tree()
    other.move(anywhere / "e")
    other.remove()
    assert list(anywhere.walk()) == ["e"]


def test_a_lock_has_one_holder_and_is_free_at_once_afterwards(anywhere):
    with (anywhere / "lock").locked() as is_safe:
        with pytest.raises(LockHeld), (anywhere / "lock").locked():
            pass
        assert is_safe()
    started = time.monotonic()
    with (anywhere / "lock").locked():
        assert time.monotonic() - started < lease.DEAD_S


def test_of_several_runs_that_find_a_dead_ones_lock_one_takes_it(bucket):
    (bucket / "lock").write(b"a run that was killed")
    outcomes = []

    def contend():
        try:
            with (bucket / "lock").locked():
                outcomes.append("held")
                time.sleep(1.5)
        except LockHeld:
            outcomes.append("refused")

    threads = [threading.Thread(target=contend) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert sorted(outcomes) == ["held", "refused", "refused", "refused"]


def test_a_run_whose_lock_was_taken_stops_and_leaves_the_lock_alone(bucket):
    with (bucket / "lock").locked() as is_safe:
        (bucket / "lock").write(b"another run")
        with pytest.raises(StoreFailed, match="another run took"):
            for _ in range(100):
                is_safe()
                time.sleep(0.05)
    assert (bucket / "lock").read() == b"another run"


def test_passing_errors_are_retried_and_a_refusal_shows_no_secret(bucket, store):
    store.fail(0.25)
    for number in range(4):
        (bucket / f"{number}").write(b"x")
    assert len(bucket.names()) == 4
    store.fail(1, 403)
    with pytest.raises(BadInput, match="Injected") as refusal:
        RunFolder(bucket).status()
    assert "for-trials" not in str(refusal.value) + explained(ValueError(store.environment))


def test_a_bucket_that_is_not_there_is_named(bucket):
    with pytest.raises(BadInput, match="NoSuchBucket"):
        RunFolder("s3://no-such-bucket/run").description()


@pytest.mark.parametrize("address", ["gs://a/b", "s3://", "s3://key:hunter2@a/b", "s3://a/b?hunter2", "s3://a/../b"])
def test_other_addresses_are_refused_without_being_repeated(address):
    with pytest.raises(BadInput, match="s3://bucket/folder") as refusal:
        locate(address)
    assert "hunter2" not in str(refusal.value)
