import pytest

from flaxtok.config import flattened, merged, read_yaml, require_bounded, with_overrides
from flaxtok.errors import UserError
from flaxtok.study.spec.settings import Settings


def written(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "study.yaml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("10_000", 10_000), ("no", "no"), ("007", "007"), ("1:30", "1:30")],
)
def test_values_mean_what_a_person_meant_in_a_file_and_after_set(tmp_path, text, value):
    assert read_yaml(written(tmp_path, f"\ufeffa:\r\n  b: {text}\r\n")) == {"a": {"b": value}}
    assert with_overrides({"a": {"c": 1}}, [f"a.b={text}"]) == {"a": {"b": value, "c": 1}}


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("a: 1\nb: 2\na: 3", "utf-8", "line 3: invalid YAML: repeated key 'a'"),
        ("a: {1.1: x, 1.10: y}", "utf-8", "'1.10', the same number as '1.1'. Put both in quotes"),
        ("a: [1", "utf-8", "invalid YAML"),
        ("- a", "utf-8", "expected keys with values"),
        ("a: نص", "cp1256", "not UTF-8"),
        ("a: !!python/name:os.getcwd", "utf-8", "invalid YAML"),
    ],
)
def test_a_faulty_file_is_named_with_its_cause(tmp_path, text, encoding, message):
    with pytest.raises(UserError, match=rf"study\.yaml.*{message}"):
        read_yaml(written(tmp_path, text, encoding))


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"pretrian": {}}, "unknown key 'pretrian'. Did you mean 'pretrain'?"),
        ({"model": {"size": "Base"}}, "model.size: unknown value 'Base'. Did you mean 'base'?"),
        ({"pretrain": {"steps": -1}}, "pretrain.steps: input should be greater than or equal to 0"),
        ({"pretrain": {"seeds": [1, 1]}}, "each once"),
        ({"pretrain": 5}, "pretrain: expected keys with values, not 5."),
    ],
)
def test_a_faulty_setting_is_one_line_that_names_its_key(tree, message):
    with pytest.raises(UserError) as refusal:
        Settings.parse(tree, "here")
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_keys_that_python_takes_for_equal_stay_apart(tmp_path):
    path = written(tmp_path, "{1: a, 1.0: b, true: c, 0: d, false: e, +2: f}")
    assert read_yaml(path) == {"1": "a", "1.0": "b", "True": "c", "0": "d", "False": "e", "2": "f"}


def test_a_key_that_replaces_a_merged_one_is_no_repeat(tmp_path):
    path = written(tmp_path, "a: &a {1: x}\ndeep: {b: &b {<<: *a, 1: y}}\nc: {<<: *b}")
    assert read_yaml(path) == {"a": {"1": "x"}, "deep": {"b": {"1": "y"}}, "c": {"1": "y"}}


def test_sections_merge_and_lists_are_replaced():
    both = merged({"a": {"b": [1, 2], "c": 3}}, {"a": {"b": [4]}})
    assert flattened(both) == {"a.b": [4], "a.c": 3}


def doubling(form):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{level + 1}: &a{level + 1} {form.replace('*', f'*a{level}')}\n" for level in range(40)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (doubling("[*, *]"), "limit of 100,000 values"),
        (doubling("{<<: [*, *]}"), "limit of 100,000 values"),
        (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 200}]", "1,000,000 characters"),
        (f"a: [{'1,' * 100_001}]", "limit of 100,000 values"),
        ("grid: &g {model: *g}", "inside themselves"),
        ("a: " + "[" * 100_000, "more than 50 deep"),
        ("#" * 1_000_001, "limit of 1,000,000 bytes"),
    ],
    ids=["aliases", "merges", "long alias", "long list", "cycle", "deep", "large"],
)
def test_yaml_past_a_limit_is_refused_before_it_is_built(tmp_path, monkeypatch, text, cause):
    monkeypatch.delattr("yaml.load")
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_yaml(tmp_path / "a.yaml")


def test_ordinary_aliases_are_read(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: &one 1}\nb: {<<: *a, y: *one}")
    assert read_yaml(tmp_path / "a.yaml") == {"a": {"x": 1}, "b": {"x": 1, "y": 1}}


def test_settings_from_python_have_the_same_limits():
    cycle, doubled = {}, ["x"]
    cycle["grid"] = cycle
    for _ in range(40):
        doubled = [doubled, doubled]
    with pytest.raises(UserError, match="inside themselves"):
        require_bounded(cycle, "study")
    with pytest.raises(UserError, match="limit of 100,000 values"):
        require_bounded({"a": doubled}, "study")
