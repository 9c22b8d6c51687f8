import collections
import glob
import gzip
import json
import os
import tracemalloc

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flaxtok import artifacts
from flaxtok.artifacts import hashes
from flaxtok.data.corpus import documents
from flaxtok.data.corpus.corpus import Corpus, CorpusConfig, missing_sources
from flaxtok.errors import UserError


def corpus_of(*paths, **keys):
    return Corpus(CorpusConfig.parse({"files": [str(path) for path in paths], **keys}))


def texts(corpus, held_out=None):
    return [each.text for each in corpus.passages() if held_out in (None, each.held_out)]


def write(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def numbered(word, count):
    return [f"{word} {number:05}" for number in range(count)]


@pytest.mark.parametrize(
    ("name", "count", "words"),
    [("plain", 4, 22), ("separators", 3, 12), ("special_tokens", 3, 20), ("long_line", 5, 772)],
)
def test_documents_and_words(cases, name, count, words):
    found = texts(corpus_of(cases / f"corpus_{name}.txt"))
    assert (len(found), len(" ".join(found).split())) == (count, words)


def test_bom_and_crlf_change_nothing(cases):
    plain = texts(corpus_of(cases / "corpus_plain.txt"))
    assert texts(corpus_of(cases / "corpus_bom_crlf.txt")) == plain


@pytest.mark.parametrize(
    ("name", "encoding"), [("cp1256", "cp1256"), ("utf16le_no_bom", "utf-16-le")]
)
def test_another_encoding_is_refused_until_it_is_set(cases, name, encoding):
    path = cases / f"corpus_{name}.txt"
    with pytest.raises(UserError, match=rf"{path.name}.*`encoding`"):
        corpus_of(path).sample()
    assert texts(corpus_of(path, encoding=encoding)) == texts(corpus_of(cases / "corpus_plain.txt"))


def test_a_bad_last_file_is_found_before_the_first_is_read(cases):
    passages = corpus_of(cases / "corpus_plain.txt", cases / "corpus_cp1256.txt", held_out=0)
    with pytest.raises(UserError, match="corpus_cp1256"):
        next(passages.passages())


def test_a_cut_record_is_located(cases):
    with pytest.raises(UserError, match=r"corpus_cut_record\.jsonl, line 3: .*JSON"):
        corpus_of(cases / "corpus_cut_record.jsonl").sample()


def test_a_record_is_one_document_of_several_lines(tmp_path):
    bodies = ["one\r\n\r\n two ", "", "three"]
    records = "\n".join(json.dumps({"id": 1, "body": body}) for body in bodies)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(records.encode()))
    assert texts(corpus_of(tmp_path / "a.jsonl.gz", text="body")) == ["one\ntwo", "", "three"]
    with pytest.raises(UserError, match="body"):
        texts(corpus_of(tmp_path / "a.jsonl.gz"))


def test_a_table_is_a_corpus(tmp_path):
    path = write(tmp_path / "a.csv", ["id,text", '1,"one, two"', "2,three"])
    assert texts(corpus_of(path)) == ["one, two", "three"]


def test_a_tsv_corpus_has_quoting_only_when_told(tmp_path):
    path = write(tmp_path / "a.tsv", ["id\ttext", '1\t"one, two"', "2\tthree"])
    with pytest.raises(UserError, match=r"line 2.*`quoting`"):
        texts(corpus_of(path))
    assert texts(corpus_of(path, quoting="standard")) == ["one, two", "three"]
    assert texts(corpus_of(path, quoting="none")) == ['"one, two"', "three"]


def test_a_table_without_a_header_and_a_chosen_sheet(tmp_path):
    path = write(tmp_path / "a.tsv", ["1\tone", "2\ttwo"])
    with pytest.raises(UserError, match="set `header` to false"):
        texts(corpus_of(path))
    assert texts(corpus_of(path, header=False, text=2)) == ["one", "two"]
    book = openpyxl.Workbook()
    for title in ("old", "new"):
        sheet = book.create_sheet(title)
        sheet["A1"], sheet["A2"] = "text", title
    book.save(tmp_path / "a.xlsx")
    old, new = (corpus_of(tmp_path / "a.xlsx", sheet=title) for title in ("old", "new"))
    assert (texts(old), texts(new)) == (["old"], ["new"])
    assert old.fingerprint != new.fingerprint


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.zip", "Unpack it"), ("a.docx", "as plain text")],
)
def test_an_unread_format_is_named(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        texts(corpus_of(write(tmp_path / name, ['{"id": 1, "text": "\\u0646\\u0635"}'])))


def test_blocks_end_at_empty_lines_and_with_their_file(tmp_path):
    write(tmp_path / "a.txt", ["", "a", "b", " \t", "", "c"])
    write(tmp_path / "b.txt", ["d"])
    assert texts(corpus_of(tmp_path / "*.txt", document="block")) == ["a\nb", "c", "d"]


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.text("aab  \n", max_size=80), st.integers(1, 30))
def test_bounded_lines_agree_with_plain_splitting_at_any_block_size(text, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "PASSAGE_CHARACTERS", 6)
        blocks = [text[start : start + block] for start in range(0, len(text), block)]
        found = list(documents._bounded_lines([*blocks, "\n"]))
        assert found == list(documents._bounded_lines([text + "\n"]))
    assert all(len(line) <= 6 for line, _ in found)
    joined = "".join("\n" * starts + line for line, starts in found)
    assert joined.replace(" ", "") == "\n" + text.replace(" ", "")


@pytest.mark.parametrize(
    ("separator", "document"), [(" ", "line"), ("", "line"), ("\n", "block"), ("\n\n", "block")]
)
def test_memory_is_bounded_for_a_huge_line_block_or_file(tmp_path, separator, document):
    path, unit = tmp_path / "a.txt", "w" * 999 + separator
    path.write_text(unit * 8000)
    corpus = corpus_of(path, document=document, sample_characters=10_000)
    tracemalloc.start()
    try:
        letters = sum(passage.text.count("w") for passage in corpus.passages())
        corpus.sample()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert letters == 999 * 8000
    assert peak < 3_000_000


def test_held_out_share_and_sides(tmp_path):
    lines = numbered("line", 5000)
    first, second = write(tmp_path / "a.txt", lines), write(tmp_path / "b.txt", lines[::-1])
    corpus = corpus_of(first, second, held_out=0.1)
    held_out, trained = set(texts(corpus, True)), set(texts(corpus, False))
    assert 430 < len(held_out) < 570
    assert not held_out & trained
    assert set(corpus.sample()) == trained
    by_file = corpus.held_out_lines(10**6)
    assert set(by_file["a.txt"]) == set(by_file["b.txt"]) == held_out
    assert set(texts(corpus_of(first, held_out=0.1), True)) == held_out
    assert len(set(texts(corpus_of(first, held_out=0.1, seed=1), True)) & held_out) < 100


def test_a_long_document_stays_on_one_side(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "PASSAGE_CHARACTERS", 20)
    blocks = ["\n".join(numbered(f"d{number}", 9)) + "\n" for number in range(40)]
    sides = collections.defaultdict(set)
    corpus = corpus_of(write(tmp_path / "a.txt", blocks), document="block", held_out=0.5)
    for passage in corpus.passages():
        sides[passage.text.split()[0]].add(passage.held_out)
    assert {tuple(side) for side in sides.values()} == {(True,), (False,)}


@pytest.mark.parametrize("seed", range(8))
def test_chance_leaves_no_side_of_a_small_corpus_empty(tmp_path, seed):
    dozen = corpus_of(write(tmp_path / "a.txt", numbered("a", 12)), held_out=1e-4, seed=seed)
    assert len(texts(dozen, True)) == 1
    assert not texts(corpus_of(tmp_path / "a.txt", held_out=0, seed=seed), True)
    single = corpus_of(write(tmp_path / "b.txt", ["only"] * 20), held_out=0.5, seed=seed)
    assert not texts(single, True)


def test_duplicates_are_removed_and_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "PASSAGE_CHARACTERS", 8)
    long, same_end = "aaaa bbb cccc", "xxxx yyy cccc"
    path = write(tmp_path / "a.txt", ["a", long, "b", " a ", long, same_end, "a"])
    left_out = collections.Counter()
    kept = [each.text for each in corpus_of(path, deduplicate=True).passages("", left_out)]
    assert " ".join(kept) == f"a {long} b {same_end}"
    assert left_out == {"duplicates": 3}


def test_the_cap_applies_to_each_corpus(tmp_path):
    for name in ("a1", "a2", "b"):
        write(tmp_path / f"{name}.txt", numbered(name[0], 3))
    left_out = collections.Counter()
    corpus = corpus_of(tmp_path / "a*", tmp_path / "b.txt", max_characters=28)
    assert "".join(each.text[0] for each in corpus.passages("", left_out)) == "aaaabbb"
    assert left_out == {"capped": 1}


def test_the_sample_is_seeded_bounded_and_even(tmp_path):
    path = write(tmp_path / "a.txt", numbered("a", 6000))
    sample = corpus_of(path, sample_characters=7e3).sample()
    assert len(sample) == 1000
    assert sample == sorted(set(sample)) == corpus_of(path, sample_characters=7000).sample()
    assert sample != corpus_of(path, sample_characters=7000, seed=1).sample()
    assert 440 < sum(line < "a 03000" for line in sample) < 560


def test_the_sample_splits_long_lines_between_words(cases):
    corpus = corpus_of(cases / "corpus_long_line.txt")
    assert max(len(line.encode()) for line in corpus.sample()) < 4192
    assert " ".join(corpus.sample()) == " ".join(texts(corpus))


@pytest.mark.parametrize(
    ("mix", "small_share"),
    [({}, 0.1), ({"weights": [1, 3]}, 0.75), ({"exponent": 0.5}, 0.25), ({"exponent": 0}, 0.5)],
)
def test_the_sample_follows_the_mix(tmp_path, mix, small_share):
    large = write(tmp_path / "a.txt", numbered("a", 2700))
    small = write(tmp_path / "b.txt", numbered("b", 300))
    sample = corpus_of(large, small, held_out=0, sample_characters=14_000, **mix).sample()
    assert len(sample) == pytest.approx(2000, abs=2)
    repeats = collections.Counter(line for line in sample if line[0] == "b")
    assert repeats.total() / 2000 == pytest.approx(small_share, abs=0.001 if mix else 0.02)
    assert max(repeats.values()) - min(repeats.values()) <= 1


def test_an_empty_corpus_is_named(tmp_path):
    full, empty = write(tmp_path / "a.txt", ["a"]), write(tmp_path / "empty.txt", [" "])
    for corpus in (corpus_of(empty), corpus_of(full, empty, exponent=0.5)):
        with pytest.raises(UserError, match=r"^[^,]*empty\.txt: no text is left"):
            corpus.sample()


def test_lines_by_file_shares_the_budget_and_tells_namesakes_apart(tmp_path):
    paths = [write(tmp_path / name / "a.txt", numbered(name, 99)) for name in "xy"]
    found = corpus_of(tmp_path).lines_by_file(140)
    assert {name: [line[0] for line in lines] for name, lines in found.items()} == {
        str(path): [path.parent.name] * 10 for path in paths
    }


def test_the_fingerprint_follows_content_and_settings_but_not_paths(tmp_path):
    first, moved = write(tmp_path / "a.txt", ["a"]), write(tmp_path / "x" / "b[1].text", ["a"])
    before = corpus_of(first).fingerprint
    assert corpus_of(moved, encoding="UTF8").fingerprint == before
    assert corpus_of(first, document="block").fingerprint != before
    assert corpus_of(write(first, ["b"])).fingerprint != before


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(hashes, "_REMEMBER_FROM_BYTES", 0)
    monkeypatch.setattr(hashes, "_CLOCK_TICK_SECONDS", -1)
    hashed, real = [], hashes.file_digest
    monkeypatch.setattr(hashes, "file_digest", lambda path: hashed.append(path) or real(path))
    path = write(tmp_path / "a.txt", ["a"])
    before, status = corpus_of(path).fingerprint, path.stat()
    assert (corpus_of(path).fingerprint, len(hashed)) == (before, 1)
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        os.utime(write(path, ["b"]), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert corpus_of(path).fingerprint != before


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_corpus_tells_whether_its_files_are_what_was_hashed(tmp_path, monkeypatch, is_settled):
    monkeypatch.setattr(hashes, "_CLOCK_TICK_SECONDS", -1 if is_settled else 1000)
    path = tmp_path / "a.txt"

    def hashed_corpus():
        os.utime(write(path, ["a"]), ns=(0, 0))
        corpus = corpus_of(path)
        assert corpus.fingerprint
        return corpus

    def edit_and_keep_the_time():
        before = path.stat().st_ctime_ns
        while path.stat().st_ctime_ns == before:
            os.utime(write(path, ["b"]), ns=(0, 0))

    corpus = hashed_corpus()
    corpus.require_unchanged()
    path.chmod(0o600)
    corpus.require_unchanged()
    for change in (edit_and_keep_the_time, lambda: write(write(path, ["b"]), ["a"]), path.unlink):
        corpus = hashed_corpus()
        change()
        with pytest.raises(UserError, match=r"a\.txt changed while"):
            corpus.require_unchanged()


@pytest.mark.parametrize("entry", ["**/*.txt", "."])
def test_a_pattern_or_folder_takes_in_none_of_flaxtoks_outputs(tmp_path, entry):
    root = tmp_path / "project [1]"
    write(root / "a.txt", ["a"])
    pattern = root if entry == "." else f"{glob.escape(str(root))}/{entry}"
    before = corpus_of(pattern).fingerprint
    write(root / "run" / "mine.txt", ["b"])
    artifacts.write_manifest(root / "run", artifacts.Manifest(artifacts.Recipe("run", 1, {}, {})))
    write(root / "run" / "models" / "vocab.txt", ["c"])
    assert corpus_of(pattern).fingerprint == before
    assert texts(corpus_of(f"{glob.escape(str(root))}/run/*.txt")) == ["b"]


def test_thousands_of_files_share_one_cap(tmp_path):
    for number, line in enumerate(numbered("line", 2000)):
        write(tmp_path / f"{number}.txt", [line])
    found = [corpus_of(tmp_path, seed=seed).lines_by_file(1000) for seed in (0, 0, 1)]
    assert sum(len(line) for lines in found[0].values() for line in lines) == 1000
    assert found[0] == found[1] != found[2]


def test_another_programs_manifest_hides_nothing(tmp_path):
    write(tmp_path / "set" / "a.txt", ["a"])
    write(tmp_path / "set" / "manifest.json", ['{"kind": "crawl"}'])
    assert texts(corpus_of(tmp_path / "**/*.txt")) == ["a"]


@pytest.mark.parametrize(
    ("name", "lines", "keys", "cause"),
    [
        ("task.yaml", ["kind: classify"], {}, "holds settings, not text"),
        ("reviews", ["id,Review", "1,good"], {"text": "review"}, "is a table"),
        ("reviews", ["Reviews", '"review";"stars"', "good;5"], {"text": "review"}, "is a table"),
        ("reviews", ["Reviews", "", "id,text", *["1,good"] * 4], {}, "is a table"),
        ("records", ["// exported", '{"text": "good"}'], {}, "line 1: invalid JSON"),
        ("reviews.txt", ["text\tlabel", "good\t5"], {}, "is a table"),
        ("reviews", ["5\tgood", "1\tbad"], {"text": "2", "header": False}, "is a table"),
    ],
)
def test_what_is_not_plain_text_is_not_read_as_such(tmp_path, name, lines, keys, cause):
    with pytest.raises(UserError, match=cause):
        texts(corpus_of(write(tmp_path / name, lines), **keys))


def test_plain_text_beside_a_table_is_read(tmp_path):
    prose = ["Sound, and pictures", "sound, text, and pictures"]
    table = write(tmp_path / "a.csv", ["id,body", "1,good"])
    assert texts(corpus_of(write(tmp_path / "notes", prose))) == prose
    assert texts(corpus_of(tmp_path / "notes", table, text="body")) == [*prose, "good"]


def test_a_catalog_corpus_brings_its_files_document_rule_and_cap(tmp_path, monkeypatch):
    remote = corpus_of("wikipedia-ar", max_characters=1000)
    assert (remote.files[0].source[:3], remote.size_bytes()) == ("hf:", 2000)
    monkeypatch.setenv("FLAXTOK_DATA", str(tmp_path))
    (tmp_path / "corpus").mkdir()
    write(tmp_path / "corpus/ar/wikipedia-msa-00.txt", ["a", "b", "", "c"])
    local = corpus_of("wikipedia-ar")
    assert (texts(local), local.size_bytes()) == (["a\nb", "c"], 7)
    assert local.files[0].entry_cap > 10**8
    with pytest.raises(UserError, match="Did you mean 'wikipedia-ar'"):
        corpus_of("wikipedia_ar")


@pytest.mark.slow
def test_a_local_dataset_is_read_and_keyed_by_its_content(tmp_path, monkeypatch):
    import datasets

    # The environment variable would not do: `datasets` reads it once, for all later tests.
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def saved(name, text):
        datasets.Dataset.from_dict({"text": [text, "c"]}).save_to_disk(tmp_path / name)
        return corpus_of(f"hf:{tmp_path / name}@train")

    first = saved("x", "a\nb")
    assert texts(first) == ["a\nb", "c"]
    assert first.fingerprint == saved("y", "a\nb").fingerprint != saved("x", "z").fingerprint


def test_a_file_named_twice_is_pointed_out(cases, capfd):
    corpus_of(cases / "corpus_plain.txt", cases / "corpus_pl*")
    assert "corpus_plain.txt 2 times" in capfd.readouterr().err


@pytest.mark.parametrize("copy", ["a.txt.gz", "link.txt"])
def test_a_file_beside_its_archive_or_a_link_to_it_is_pointed_out(tmp_path, capfd, copy):
    path = write(tmp_path / "a.txt", ["a"])
    write(tmp_path / "a.csv", ["text", "b"])
    corpus_of(tmp_path)
    assert capfd.readouterr().err == ""
    if copy == "link.txt":
        (tmp_path / copy).symlink_to(path)
    else:
        (tmp_path / copy).write_bytes(gzip.compress(b"a"))
    corpus_of(tmp_path)
    assert f"a.txt 2 times (also as {tmp_path / copy})" in capfd.readouterr().err


def test_missing_sources(tmp_path):
    write(tmp_path / "text.txt", ["a"])
    absent = [str(tmp_path / "test.txt"), str(tmp_path / "*.gz")]
    assert missing_sources(CorpusConfig(files=(str(tmp_path / "*.txt"), *absent))) == absent
    with pytest.raises(UserError, match=r"Did you mean .*text\.txt"):
        corpus_of(absent[0]).sample()
    with pytest.raises(UserError, match="no file matches"):
        corpus_of(absent[1]).sample()
    with pytest.raises(UserError, match=r"corpus\.files is empty"):
        corpus_of().sample()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weights": [1]}, "one weight for each"),
        ({"weights": [1, 0]}, "greater than 0"),
        ({"weights": [1, 2], "exponent": 0.5}, "Keep one"),
        ({"encoding": "windows"}, "unknown encoding"),
        ({"held_out": 5}, "held_out"),
    ],
)
def test_bad_settings(keys, message):
    with pytest.raises(UserError, match=message):
        corpus_of("a", "b", **keys)
