import numpy as np
import pytest

from flaxtok.analysis.embeddings import Embeddings
from flaxtok.analysis.plotting import figure, svg_text
from flaxtok.errors import UserError
from flaxtok.hub.export import save_model


@pytest.fixture
def model(wordpiece, random_model):
    """The channels stand for person, female, royal and plural."""
    model = random_model(wordpiece("رجل امرأة ملك ملكة ##ات $x$"))
    table = model.weights["embeddings.words"]
    table[:] = 0
    table[5:10, :4] = [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0], [0, 1, 0, 3]]
    table[10, 5] = 1
    return model


def test_neighbours_are_ordered_by_cosine(model):
    nearest = Embeddings(model).neighbours("ملك", 3)["nearest"]
    assert [near["piece"] for near in nearest] == ["ملكة", "رجل", "امرأة"]
    assert [near["cosine"] for near in nearest] == pytest.approx([2 / 6**0.5, 0.5**0.5, 0.5])


def test_a_word_may_be_several_pieces_or_a_marked_one(model):
    table = Embeddings(model)
    assert table.neighbours("ملكات")["pieces"] == ["ملك", "##ات"]
    assert table.neighbours("##ات")["nearest"][0]["piece"] == "امرأة"
    with pytest.raises(UserError, match="unknown to this model"):
        table.neighbours("قط")
    with pytest.raises(UserError, match="not UTF-8 text"):
        table.neighbours("ملك".encode("cp1256").decode(errors="surrogateescape"))


def test_an_entry_cannot_control_the_terminal(cli, wordpiece, random_model, tmp_path):
    save_model(random_model(wordpiece("a \x1b[2J")), tmp_path)
    neighbours = cli("analyze", "embeddings", tmp_path, "--word", "a").out
    filled = cli("fill", tmp_path, "--text", "[MASK]", "--top", 7).out
    for shown in (neighbours, filled):
        assert "<U+001B>[2J" in shown and "\x1b" not in shown


def test_an_analogy(model):
    assert Embeddings(model).analogy("رجل", "امرأة", "ملك")["nearest"][0]["piece"] == "ملكة"


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_the_command_writes_a_map_and_projector_files(cli, model, tmp_path, method):
    save_model(model, tmp_path / "model")
    result = cli(
        "analyze", "embeddings", tmp_path / "model", "--word", "ملك", "--method", method,
        "--plot", tmp_path / "map.png", "--projector", tmp_path, "--json",
    ).json  # fmt: skip
    assert len({(point["x"], point["y"]) for point in result["projection"]["points"]}) == 6
    assert (tmp_path / "map.png").exists()
    rows = (tmp_path / "metadata.tsv").read_text(encoding="utf-8").splitlines()
    assert (len(rows), rows[5]) == (7, "##ات\t9\tcontinuing")
    assert np.array_equal(
        np.loadtxt(tmp_path / "vectors.tsv"), model.weights["embeddings.words"][5:]
    )


@pytest.mark.parametrize("is_edit", [False, True])
@pytest.mark.parametrize("name", ["vectors.tsv", "metadata.tsv", "projector_config.pbtxt"])
def test_the_projector_replaces_only_its_own_files(model, tmp_path, name, is_edit):
    for _ in range(2 * is_edit):
        Embeddings(model).write_projector_files(tmp_path)
    (tmp_path / name).write_text("Mine.")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UserError, match=name):
        Embeddings(model).write_projector_files(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_figures_join_arabic_and_write_it_from_the_right():
    def pixels(text):
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        with figure(2, 1) as drawn:
            drawn.text(0.1, 0.4, text, fontsize=20)
            return FigureCanvasAgg(drawn).print_to_buffer()[0]

    # Kaf initial, ta medial and ba final, held in left-to-right order by an override.
    assert pixels("كتب") == pixels("\u202d\ufe90\ufe98\ufedb") != pixels("\u202d\ufedb\ufe98\ufe90")


def test_a_label_is_never_a_formula_or_markup():
    with figure() as drawn:
        drawn.subplots().set_title(r"$\nonsense$ --><script>")
        assert "<script>" not in svg_text(drawn)
