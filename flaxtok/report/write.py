"""Writes a run's report.html, report.md, verdict.json, baselines.csv and report/ folder."""

from collections.abc import Iterable, Iterator

from flaxtok import __version__
from flaxtok.report import (
    effects,
    examples,
    losses,
    noise,
    published,
    record,
    render,
    scores,
    tokens,
    training,
)
from flaxtok.report.baselines import baselines_csv
from flaxtok.report.cautions import doubts
from flaxtok.report.document import (
    Block,
    Document,
    Folded,
    Gallery,
    Section,
    Table,
    counted,
)
from flaxtok.report.findings import Findings, label
from flaxtok.report.layout import arranged
from flaxtok.report.sentences import verdict_sentences
from flaxtok.report.verdict_file import verdict_json
from flaxtok.study.results import Results, Summary, write_documents

_SECTIONS = {
    "What differs": record.difference_blocks,
    "Scores": scores.score_blocks,
    "Effects by setting": effects.effect_blocks,
    "Scores by group": scores.group_blocks,
    "Beside the paper": published.published_blocks,
    "Pretraining and cost": training.training_blocks,
    "Noise, and how to reduce it": noise.noise_blocks,
    "Tokens": tokens.token_blocks,
    "Sentences, segmented": examples.segmented_blocks,
    "Where arms disagree": examples.disagreement_blocks,
    "Dropped, cut or repaired": losses.loss_blocks,
    "Reproduce": record.reproduction_blocks,
}


def write_report(results: Results) -> Summary:
    findings = Findings(results)
    sections = [Section(title, list(blocks(findings))) for title, blocks in _SECTIONS.items()]
    document = Document(
        results.name,
        _subtitle(results),
        verdict_sentences(findings),
        [each for each in sections if each.blocks],
        list(scores.opening_figure(findings)),
        doubts(findings),
    )
    document = arranged(document, [label(arm) for arm in findings.arms])
    blocks = [*document.evidence, *(block for each in document.sections for block in each.blocks)]
    files = dict(_files(blocks))
    documents = {f"report/{name}": content for name, content in files.items()}
    documents["report.md"] = render.markdown(document).encode()
    documents["report.html"] = render.html(document).encode()
    documents["baselines.csv"] = baselines_csv(findings)
    documents["verdict.json"] = verdict_json(findings)
    write_documents(results.folder, documents)
    table = scores.overview(findings)
    rows = [[str(cell) for cell in row] for row in (*table.rows, *table.footer)]
    return Summary([*document.verdict, *document.doubts], list(table.columns), rows)


def _subtitle(results: Results) -> str:
    counts = {
        "arm": len(results.arms),
        "task": len(results.tasks),
        "pretraining": len({path for arm in results.arms for path in arm.pretrained.values()}),
        "fine-tuning": len({cell.folder for cell in results.cells if cell.status == "ok"}),
    }
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    return " · ".join([*parts, f"flaxtok {__version__}"])


def _files(blocks: Iterable[Block]) -> Iterator[tuple[str, bytes]]:
    for block in blocks:
        if isinstance(block, Folded):
            yield from _files(block.blocks)
        elif isinstance(block, Table) and block.file_name:
            yield f"{block.file_name}.tex", render.latex(block).encode()
        elif isinstance(block, Gallery):
            for picture in block.pictures:
                yield f"{picture.file_name}.svg", picture.svg
                yield f"{picture.file_name}.pdf", picture.pdf
