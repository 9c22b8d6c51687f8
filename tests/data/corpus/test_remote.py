"""Remote corpora, from a loopback server that is busy, cuts connections and changes its files."""

import collections
import gzip
import itertools
import json
import lzma
import random

import pytest
from huggingface_hub import constants

from flaxtok.data.corpus import dumps, remote
from flaxtok.data.corpus.corpus import Corpus, CorpusConfig
from flaxtok.data.formats.records import read_records
from flaxtok.errors import UserError
from tests.data.loopback import hub, in_turn, only_loopback, same_library_settings, server, waits

__all__ = ["hub", "only_loopback", "same_library_settings", "server", "waits"]


def random_lines(seed, count=3000):
    draw = random.Random(seed)
    return ["".join(draw.choices("ابتثجحخدذرزسشصضطظعغ ", k=200)).strip() for _ in range(count)]


LINES = random_lines(0)


def publish(path, lines):
    if ".json" in path.name:
        lines = [json.dumps({"text": line}, ensure_ascii=False) for line in lines]
    packers = {".xz": lambda data: lzma.compress(data, preset=0), ".gz": gzip.compress}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(packers.get(path.suffix, bytes)("\n".join(lines).encode()))
    return path


def corpus_of(source, **keys):
    return Corpus(CorpusConfig(files=str(source), **keys))


def texts(corpus):
    return [passage.text for passage in corpus.passages()]


def reading(corpus):
    left_out = collections.Counter()
    return [passage._replace(file=None) for passage in corpus.passages("", left_out)], left_out


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.xz", "a.jsonl.gz"])
def test_a_troubled_fetch_gives_the_rows_of_a_clean_one(server, name, has_ranges):
    publish(server.folder / name, LINES)
    publish(server.folder / "mirror" / name, LINES)
    clean = corpus_of(f"hf:{server.address}/mirror/{name}").fingerprint
    server.has_ranges, server.trouble = has_ranges, in_turn(503, "cut", 429, "cut", 500)
    corpus = corpus_of(f"hf:{server.address}/{name}")
    assert (texts(corpus), corpus.fingerprint) == (LINES, clean)
    assert (server.sent[-1][1] > 0) == has_ranges


def test_it_is_fetched_once_and_known_by_its_content(server, monkeypatch, tmp_path):
    publish(server.folder / "a.txt", LINES[:50])
    source = f"hf:{server.address}/a.txt"
    first = corpus_of(source)
    assert (first.unfetched(), first.size_bytes(), server.sent) == ([source], 0, [])
    before = first.fingerprint
    publish(server.folder / "a.txt", LINES[:40])
    second = corpus_of(source)
    assert (second.unfetched(), texts(second), second.fingerprint) == ([], LINES[:50], before)
    assert len(server.sent) == 1
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    assert corpus_of(source).fingerprint != before


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_later_run_takes_up_a_failed_fetch_unless_the_file_changed(server, is_changed):
    publish(server.folder / "a.txt", LINES)
    source = f"hf:{server.address}/a.txt?signature=secret"
    server.trouble = in_turn("cut", *[503] * 5)
    with pytest.raises(UserError, match=r"a\.txt could not be downloaded: HTTP 503\.$"):
        texts(corpus_of(source))
    lines = LINES[::-1] if is_changed else LINES
    publish(server.folder / "a.txt", lines)
    assert texts(corpus_of(source)) == lines
    assert (server.sent[-1][1] == 0) == is_changed


def test_no_name_or_message_holds_a_signature(server, capfd):
    address = f"{server.address}/a.txt"
    first, second = (f"hf:{address}?signature=secret{number}" for number in (1, 2))
    assert corpus_of(first).files[0].name == f"hf:{address}"
    corpus = Corpus(CorpusConfig(files=(first, second, second)))
    names = [file.name for file in corpus.files]
    assert len(set(names)) == 3
    with pytest.raises(UserError, match="write hf:http") as refusal:
        corpus_of(first.removeprefix("hf:"))
    said = [*names, *corpus.unfetched(), corpus.no_text(), refusal.value, capfd.readouterr().err]
    assert all(address in str(text) and "secret" not in str(text) for text in said)


@pytest.mark.parametrize("document", ["line", "block"])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl"])
def test_a_cap_bounds_the_fetch_and_cuts_where_a_local_files_does(
    server, monkeypatch, name, document
):
    monkeypatch.setattr(remote, "_SPARE_BYTES", 0)
    lines = [line if number % 7 else "" for number, line in enumerate(LINES)]
    path = publish(server.folder / name, lines)
    sizes, discard = [], remote.Download.discard
    monkeypatch.setattr(
        remote.Download, "discard", lambda it: sizes.append(it.path.stat().st_size) or discard(it)
    )
    keys = {"document": document, "max_characters": 40_000}
    fetched = reading(corpus_of(f"hf:{server.address}/{name}", **keys))
    assert fetched == reading(corpus_of(path, **keys))
    assert fetched[1] == {"capped": 1}
    assert sizes[0] < path.stat().st_size / 2


@pytest.mark.slow
def test_records_and_other_columns_come_from_an_address(server, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "hf")
    publish(server.folder / "a.txt.xz", LINES[:20])
    (server.folder / "a.jsonl").write_text(
        "\n".join(json.dumps({"body": one}) for one in LINES[:20])
    )
    address = server.address
    records = read_records(f"hf:{address}/a.txt.xz", ["text"])
    assert [record.values[0] for record in records] == LINES[:20]
    for name in ("a.txt.xz", "a.jsonl"):
        assert texts(corpus_of(f"hf:{address}/{name}", text="body")) == LINES[:20]
    with pytest.raises(UserError, match="a table is not streamed"):
        list(read_records(f"hf:{address}/a.csv", ["text"]))


def test_a_damaged_copy_is_found_and_fetched_again(server, tmp_path, capfd):
    publish(server.folder / "a.txt", LINES[:50])
    source = f"hf:{server.address}/a.txt"
    first = corpus_of(source)
    before = first.fingerprint
    (part,) = (tmp_path / "cache").rglob("*.parquet")
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(UserError, match="changed while"):
        first.require_unchanged()
    second = corpus_of(source)
    assert (texts(second), second.fingerprint) == (LINES[:50], before)
    assert "is damaged, so it is fetched again" in capfd.readouterr().err


def test_a_copy_that_kept_article_tags_is_fetched_again(server, cases, monkeypatch):
    (server.folder / "wiki_00").write_bytes((cases / "wiki_doc/AA/wiki_00").read_bytes())
    source = f"hf:{server.address}/wiki_00"
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(dumps, "form_of", lambda start, source: None)
        earlier = corpus_of(source).fingerprint
    corpus = corpus_of(source)
    assert corpus.unfetched() == [source]
    assert texts(corpus) == texts(corpus_of(cases / "wiki_doc"))
    assert corpus.fingerprint != earlier
    assert not corpus_of(source).unfetched()


def test_faults_name_the_address(server, monkeypatch):
    path = publish(server.folder / "a.txt.xz", LINES)
    path.write_bytes(path.read_bytes()[:5000])
    for name, cause in [("a.txt.xz", "cut off"), ("b.txt", "HTTP 404"), ("a.csv", "a table is")]:
        with pytest.raises(UserError, match=f"{server.address}/{name}.*{cause}"):
            texts(corpus_of(f"hf:{server.address}/{name}"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="is not on this machine"):
        texts(corpus_of(f"hf:{server.address}/a.txt.xz"))


def publish_shards(hub, name, shards):
    folder = hub.folder / "datasets" / "owner" / name
    for number, lines in enumerate(shards):
        publish(folder / f"train-{number}.txt.gz", lines)
    (folder / "README.md").write_text("A test.")
    return f"hf:owner/{name}"


SHARDS = [LINES[:1000], LINES[1000:2000], LINES[2000:]]


@pytest.mark.slow
def test_a_troubled_hub_dataset_gives_the_rows_of_a_clean_one(hub, monkeypatch):
    clean = corpus_of(publish_shards(hub, "clean", SHARDS)).fingerprint
    # In the middle of a shard, more failures in a row than huggingface_hub's own retries outlast.
    monkeypatch.setattr("fsspec.spec.AbstractBufferedFile.DEFAULT_BLOCK_SIZE", 30_000)
    hub.trouble = in_turn(429, *[503] * 9, None, None, *["cut"] * 6, only="train-1")
    corpus = corpus_of(publish_shards(hub, "troubled", SHARDS))
    assert (texts(corpus), corpus.fingerprint) == (LINES, clean)


@pytest.mark.slow
@pytest.mark.parametrize("is_changed", [False, True])
def test_a_hub_dataset_resumes_at_its_shard_within_one_commit(hub, is_changed):
    source = publish_shards(hub, "set", SHARDS)
    hub.trouble = lambda path: 503 if "train-2" in path else None
    with pytest.raises(UserError, match="HTTP 503: Come back later"):
        texts(corpus_of(source))
    shards = SHARDS[::-1] if is_changed else SHARDS
    publish_shards(hub, "set", shards)
    hub.trouble, hub.sent, hub.commit = in_turn(), [], "ab"[is_changed] * 40
    assert texts(corpus_of(source)) == list(itertools.chain(*shards))
    assert any("train-1" in path for path, _, _ in hub.sent) == is_changed


@pytest.mark.slow
def test_a_cap_leaves_later_shards_unfetched(hub):
    found = texts(corpus_of(publish_shards(hub, "set", SHARDS), max_characters=250_000))
    assert found == LINES[: len(found)]
    assert 250_000 <= sum(map(len, found)) < 250_200
    assert not any("train-2" in path for path, _, _ in hub.sent)
