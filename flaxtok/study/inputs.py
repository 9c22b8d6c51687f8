"""The local files that a study reads, besides its corpora, which watch their own."""

from pathlib import Path

from flaxtok.data.labelled.load import local_files
from flaxtok.study.spec.arms import Arm
from flaxtok.study.spec.study import Study

_MODEL_SUFFIXES = (".json", ".txt", ".model", ".safetensors", ".bin")


def starting_points(arm: Arm) -> list[Path]:
    """The files and folders that hold the arm's existing model, tokenizer and segments."""
    tokenizer = arm.settings.tokenizer
    sources = (arm.existing_model, tokenizer.existing, tokenizer.segments_file)
    return [Path(source).resolve() for source in sources if source]


def input_files(study: Study, with_tasks: bool) -> list[Path]:
    paths = [Path(name) for name in study.config.analysis.morphology]
    for task in study.config.tasks if with_tasks else ():
        paths += local_files(task)
    for arm in study.arms:
        for place in starting_points(arm):
            inside = [*place.glob("*"), *place.glob("model/*")]
            paths += [place, *(path for path in inside if path.suffix in _MODEL_SUFFIXES)]
    return [path for path in dict.fromkeys(paths) if path.is_file()]
