import struct

from tensorboardX.proto.event_pb2 import Event, SessionLog

from flaxtok.train.metrics import MetricsLog, read_metrics


def events(path):
    """The payloads of a TFRecord file: a length, its checksum, the data and its checksum."""
    data = path.read_bytes()
    while data:
        (size,) = struct.unpack_from("<Q", data)
        yield Event.FromString(data[12 : 12 + size])
        data = data[16 + size :]


def test_resuming_forgets_later_and_spoilt_records(tmp_path):
    log = MetricsLog(tmp_path, 0)
    for step in (1, 2, 3):
        log.write(step, {"loss": step / 2})
    log.close()
    with (tmp_path / "metrics.jsonl").open("ab") as file:
        file.write(b'\0\0\0\0\0\n{"step": 4, "lo')
    assert len(read_metrics(tmp_path)) == 3

    log = MetricsLog(tmp_path, 2)
    assert log.latest["loss"] == 1
    log.write(3, {"loss": 0.25, "tokens": 8})
    assert [record["loss"] for record in read_metrics(tmp_path)] == [0.5, 1, 0.25]
    _, restart, scalars = events(max((tmp_path / "tensorboard").iterdir()))
    assert (restart.step, restart.session_log.status) == (3, SessionLog.START)
    assert scalars.step == 3
    assert {v.tag: v.simple_value for v in scalars.summary.value} == {"loss": 0.25, "tokens": 8}
    log.close()
