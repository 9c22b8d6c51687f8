"""Models as they are really published: PyTorch's files, revisions, and tokens of their own."""

import dataclasses
import importlib.metadata
import importlib.util
import io
import json
import os
import shutil

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from flaxtok import artifacts
from flaxtok.errors import FlaxtokError, UserError
from flaxtok.hub.check import check_export
from flaxtok.hub.export import export_model
from flaxtok.hub.files import ModelFiles
from flaxtok.hub.load import load_model, model_fingerprint, read_network
from flaxtok.hub.save import save_model
from flaxtok.tokenizer.pipeline import as_backend, as_pipeline
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.hub.models import HEADS, assert_same_model, random_model
from tests.hub.test_export import edit_json
from tests.hub.test_load import WORDS, rewrite_config, rewrite_weights

BIN = "pytorch_model.bin"


def take_tensors(torch, folder):
    arrays = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    return {name: torch.tensor(array) for name, array in arrays.items()}


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pytorch_file_with_old_names_gives_the_same_model(torch, saved, model, zipped):
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in take_tensors(torch, saved).items()
    }
    tensors["cls.predictions.decoder.weight"] = tensors[WORDS]
    tensors["bert.embeddings.position_ids"] = torch.arange(48)[None]
    torch.save(tensors, saved / BIN, _use_new_zipfile_serialization=zipped)
    assert_same_model(load_model(saved), model)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_shards_are_downloaded_and_then_read_offline(
    torch, saved, model, hub, monkeypatch, dtype
):
    tensors = take_tensors(torch, saved)
    places = {name: f"part-{index % 2}.bin" for index, name in enumerate(tensors)}
    half = getattr(torch, np.dtype(dtype).name)
    for shard in set(places.values()):
        torch.save({n: t.to(half) for n, t in tensors.items() if places[n] == shard}, saved / shard)
    (saved / f"{BIN}.index.json").write_text(json.dumps({"weight_map": places}))
    hub.files["owner/model"] = files_of(saved)
    for is_offline in (False, True):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", is_offline)
        _, _, weights = read_network(ModelFiles("owner/model"))
        for path, array in model.weights.items():
            np.testing.assert_array_equal(weights[path], array.astype(dtype).astype(np.float32))


@dataclasses.dataclass
class MakesAFolder:
    path: str

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pytorch_file_that_holds_anything_but_tensors_is_refused(torch, saved, tmp_path):
    tensors, sign = take_tensors(torch, saved), tmp_path / "code-ran"
    for content in (
        tensors | {"extra": MakesAFolder(str(sign))},
        tensors | {"step": 3},
        {"model": tensors},
        list(tensors.values()),
    ):
        torch.save(content, saved / BIN)
        with pytest.raises(UserError, match="something other than named tensors"):
            load_model(saved)
    assert not sign.exists()


def test_a_damaged_or_quantized_pytorch_file_is_named(torch, saved):
    tensors, whole = take_tensors(torch, saved), io.BytesIO()
    torch.save(tensors, whole)
    for content in (whole.getvalue()[:-50], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        (saved / BIN).write_bytes(content)
        with pytest.raises(UserError, match="cut short"):
            load_model(saved)
    torch.save(tensors | {WORDS: tensors[WORDS].to(torch.int8)}, saved / BIN)
    with pytest.raises(UserError, match="quantization"):
        load_model(saved)


@pytest.mark.parametrize(("version", "cause"), [(None, "not installed"), ("2.5.1+cpu", "run code")])
def test_without_a_safe_pytorch_nothing_is_downloaded(saved, hub, monkeypatch, version, cause):
    (saved / "model.safetensors").rename(saved / BIN)
    hub.files["owner/model"] = files_of(saved)
    for module, name in ((importlib.util, "find_spec"), (importlib.metadata, "version")):
        real = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda n, *rest, real=real: version if n == "torch" else real(n, *rest)
        )
    for source in (saved, "owner/model"):
        with pytest.raises(UserError, match=rf"{cause}.*flaxtok\[torch\]"):
            load_model(source)
    assert not any(".bin" in request for request in hub.requests)


def test_an_unknown_architecture_is_refused_before_its_weights_download(saved, hub, cli, tmp_path):
    rewrite_config(saved, model_type="deberta-v2")
    hub.files["owner/model"] = files_of(saved)
    refused = cli("export", "owner/model", "--out", tmp_path / "out")
    assert (refused.status, "type 'deberta-v2'" in refused.err) == (2, True)
    assert all(request.endswith("config.json") for request in hub.requests)


def test_predict_takes_a_hub_name(tokenizer, hub, cli, tmp_path):
    folder, text = tmp_path / "tagger", tmp_path / "new.txt"
    save_model(random_model(tokenizer, HEADS["tag"], layers=1), folder)
    hub.files["owner/tagger"] = files_of(folder)
    text.write_text("the cat sat\n")
    (record,) = cli("predict", "owner/tagger", text, "--json").json
    assert record["words"] == ["the", "cat", "sat"]
    assert [record] == cli("predict", folder, text, "--json").json


def test_a_revision_is_read_whole_and_its_commit_recorded(
    saved, model, hub, tmp_path, without_torch, cli
):
    hub.tags["v1"] = commit = "2" * 40
    hub.files[f"owner/model@{commit}"] = files_of(saved)
    hub.files["owner/model"] = {"config.json": b"{}"}
    manifest = export_model("owner/model@v1", tmp_path / "out")
    assert_same_model(load_model(tmp_path / "out"), model)
    assert manifest.commits == {"owner/model": commit}
    assert manifest.recipe.key == export_model(saved, tmp_path / "local").recipe.key
    assert not any("/main/" in request and "/resolve/" in request for request in hub.requests)

    out = tmp_path / "tokenizer"
    made = cli("tokenizer", "prefix-free", "owner/model@v1", "--tokenizer-only", "--out", out)
    assert made.status == 0
    assert artifacts.read(out, "tokenizer").commits == {"owner/model": commit}
    with pytest.raises(UserError, match="name and revision"):
        load_model("owner/model@v2")


@pytest.mark.parametrize(
    ("name", "never_split", "is_warned"),
    [
        ("bert-base-arabertv2", [], True),
        ("a-fine-tuned-copy", ["+ها", "ال+"], True),
        ("bert-base-arabertv02", ["[رابط]"], False),
    ],
)
def test_a_model_of_segmented_text_is_warned_of_once(saved, capfd, name, never_split, is_warned):
    folder = saved.rename(saved.with_name(name))
    settings = {"tokenizer_class": "BertTokenizer", "never_split": never_split}
    edit_json(folder / "tokenizer_config.json", lambda config: config.update(settings))
    load_model(folder)
    model_fingerprint(folder)
    warnings = capfd.readouterr().err
    assert warnings.count("Farasa has segmented") == is_warned
    assert warnings.count("`never_split`") == 1


CHANGES = {
    "weights": lambda folder: rewrite_weights(folder, lambda a: a | {WORDS: a[WORDS] + 1}),
    "config": lambda folder: rewrite_config(folder, hidden_act="relu"),
    "tokenizer": lambda folder: edit_json(
        folder / "tokenizer.json", lambda pipeline: pipeline.update(normalizer=None)
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["export", "finetune"])
def test_a_replaced_model_is_known_by_its_content(saved, model, without_torch, kind, change):
    out = folder = saved.with_name("out")
    if kind == "export":
        key = export_model(saved, out).recipe.key
    else:
        recipe, folder = artifacts.Recipe("finetune", 1, {}, {}), out / "model"
        key = artifacts.build(out, recipe, lambda: save_model(model, folder) or {}).recipe.key
    (out / "README.md").write_text("My own card.")
    assert model_fingerprint(shutil.copytree(out, out.with_name("copy"))) == key
    CHANGES[change](folder)
    CHANGES[change](saved)
    assert model_fingerprint(out) == model_fingerprint(saved) != key
    again = out.with_name("again")
    export_model(out, again)
    assert_same_model(load_model(again), load_model(saved))
    assert "My own card." not in (again / "README.md").read_text()


@pytest.mark.parametrize("sign", ["newer", "saved by transformers"])
def test_a_replaced_fine_tuning_of_the_first_release_is_noticed(model, tmp_path, sign):
    recipe, folder = artifacts.Recipe("finetune", 1, {}, {}), tmp_path / "model"
    artifacts.build(tmp_path, recipe, lambda: save_model(model, folder) or {})
    edit_json(tmp_path / "manifest.json", lambda manifest: manifest.pop("files"))
    assert model_fingerprint(tmp_path) == recipe.key
    if sign == "newer":
        later = (tmp_path / "manifest.json").stat().st_mtime + 100
        os.utime(folder / "model.safetensors", (later, later))
    else:
        rewrite_config(folder, transformers_version="5.27.1")
    assert model_fingerprint(tmp_path) == model_fingerprint(folder) != recipe.key


@pytest.fixture
def with_url(tokenizer):
    backend = as_backend(tokenizer.pipeline)
    backend.add_special_tokens(["[URL]"])
    return Tokenizer(as_pipeline(backend), tokenizer.roles)


def test_an_additional_special_token_is_whole_here_and_in_the_export(with_url, tokenizer, tmp_path):
    import transformers

    text, url_id = "the [URL] cat[URL]", tokenizer.vocab_size
    save_model(random_model(with_url), tmp_path)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    expected = theirs(text, add_special_tokens=False)["input_ids"]
    assert expected.count(url_id) == 2
    assert with_url.encode([text])[0].ids.tolist() == expected
    assert with_url.encode_flat([text]).ids.tolist() == expected
    assert with_url.encode_words([text.split()])[0].ids.tolist() == expected
    assert with_url.mask_id not in with_url.encode(["[MASK]"])[0].ids
    assert Tokenizer.load(tmp_path).fingerprint == with_url.fingerprint


def test_a_vocabulary_file_with_additional_special_tokens(cases, tmp_path):
    import transformers

    tokenizer = Tokenizer.load(cases / "tok_added_special")
    texts = ["زار [E1] سمير [URL]", (cases / "corpus_added_tokens.txt").read_text("utf-8")]
    ours = [encoded.ids.tolist() for encoded in tokenizer.encode(texts)]
    assert tokenizer.pieces(ours[0]) == texts[0].split()
    save_model(random_model(tokenizer), tmp_path)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert theirs(texts, add_special_tokens=False)["input_ids"] == ours


def test_never_split_is_said_not_to_apply(cases, cli, tmp_path):
    folder = shutil.copytree(cases / "tok_never_split", tmp_path / "tokenizer")
    shown = cli("tokenizer", "show", folder, "--text", "و+ ال+ مدرس +ة [رابط]")
    assert shown.status == 0
    assert "nor honours `never_split`" in shown.err


def test_only_a_tokenizer_with_such_a_token_has_a_new_fingerprint(with_url, tokenizer):
    assert tokenizer.fingerprint == artifacts.digest([tokenizer.pipeline, tokenizer.roles])
    released = artifacts.digest([with_url.pipeline, with_url.roles])
    assert with_url.earlier_fingerprint == released != with_url.fingerprint


def test_a_token_that_only_the_config_lists_is_read_and_checked(saved, model, without_torch):
    listed = {"additional_special_tokens": ["[URL]"]}
    edit_json(saved / "tokenizer_config.json", lambda config: config.update(listed))
    assert Tokenizer.load(saved).encode(["[URL]"])[0].ids.tolist() == [model.tokenizer.vocab_size]
    with pytest.raises(FlaxtokError, match=r"added token '\[URL\]'"):
        check_export(model, saved)


def test_weights_are_written_as_the_library_writes_them(saved):
    written = (saved / "model.safetensors").read_bytes()
    assert safetensors.numpy.save(safetensors.numpy.load(written), {"format": "pt"}) == written
