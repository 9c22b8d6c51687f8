"""Runs jobs: one by itself, or a whole graph of them one after another in this process."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from flaxtok import artifacts
from flaxtok.console import say, warn
from flaxtok.data.labelled.examples import has_pairs
from flaxtok.errors import DiskFullError, FlaxtokError, PreemptedError, UserError
from flaxtok.hub.export import discard_export, export_model, export_prefix_free
from flaxtok.hub.load import model_fingerprint
from flaxtok.packing.pack import pack_corpus
from flaxtok.packing.store import PackSummary
from flaxtok.pretraining.config import PretrainSummary
from flaxtok.study.analyses import analyse_tokenizer, measure_likelihood
from flaxtok.study.dependants import reopen_dependants
from flaxtok.study.folder import holding_folder
from flaxtok.study.jobs import STAGES, Job, JobGraph, Stage
from flaxtok.study.models import remove_model
from flaxtok.study.plan import JobOutput, Plan, combined_seed
from flaxtok.tokenizer.training import TokenizerSummary, train_tokenizer
from flaxtok.train import tracking

if TYPE_CHECKING:
    from flaxtok.finetuning.run import FinetuneSummary

Failures = dict[Path, Exception]
"""By the folder of the job that failed, so that arms which share a job share its failure."""
EarlierFolders = Mapping[tuple[str, ...], Path]
"""What the last run's artifacts.csv lists."""
STOPS_THE_RUN = (DiskFullError, PreemptedError)


def run_job(plan: Plan, job: Job) -> None:
    """Make the job's artifact, or resume it. The jobs that it needs must be finished."""
    arm, output = plan.arms[job.arm], plan.output(job)
    settings, analysis, out = arm.settings, plan.study.config.analysis, output.folder
    if job.kind != "export":
        artifacts.reclaim(out, output.recipe)
    match job.kind:
        case "tokenizer":
            train_tokenizer(plan.tokenizer_corpus(arm), settings.tokenizer, settings.normalize, out)
        case "prefix-free":
            assert arm.existing_model is not None
            export_prefix_free(arm.existing_model, out)
        case "pack":
            corpus, tokenizer = plan.corpus(settings.corpus), plan.tokenizer(arm)
            length = settings.model.max_length
            pack_corpus(corpus, tokenizer, out, max_length=length, packing=settings.packing)
        case "pretrain":
            with tracking.named(job.name, plan.study.name):
                _pretrain(plan, job, output)
        case "export":
            _export(plan, job, output)
        case "finetune":
            with tracking.named(job.name, plan.study.name):
                _finetune(plan, job, output)
        case "analyses":
            analyse_tokenizer(plan.tokenizer(arm), plan.held_out_corpus, analysis, out)
        case "likelihood":
            model, corpus = plan.pretrained_model(job), plan.corpus(plan.study.config.corpus)
            hardware = settings.hardware
            measure_likelihood(model.source, output.recipe, corpus, analysis, hardware, out)
        case "baseline":
            plan.baseline(job).build(out)
    # A stage takes its inputs' fingerprints anew, and so may have made another recipe.
    made = artifacts.peek(out)
    if made and made.recipe.key != output.recipe.key:
        changes = artifacts.differences(output.recipe, made.recipe)
        raise UserError(f"After the run had started, {changes}. Run it again.")


def _pretrain(plan: Plan, job: Job, output: JobOutput) -> None:
    from flaxtok.pretraining.run import pretrain

    arm = plan.arms[job.arm]
    config, initial = arm.settings.pretrain, plan.initial_model(arm)
    if initial:
        source = initial.source
        artifacts.require_same_input(source, initial.fingerprint, model_fingerprint(source))
    if config.checkpoint_dir:
        own_folder = f"{config.checkpoint_dir.rstrip('/')}/{output.recipe.key}"
        config = config.model_copy(update={"checkpoint_dir": own_folder})
    reopen_dependants(plan, output)
    pretrain(
        plan.output(Job(job.arm, "pack")).folder,
        initial.source if initial else arm.settings.model,
        config,
        arm.settings.hardware,
        output.folder,
        seed=job.pretrain_seed,
        label=job.name,
    )


def _export(plan: Plan, job: Job, output: JobOutput) -> None:
    with holding_folder(plan):
        found = artifacts.readable_manifest(output.folder)
        if found and found.recipe.key != output.recipe.key:
            remove_model(plan, output.folder)
        artifacts.reclaim(output.folder, output.recipe)
        try:
            export_model(plan.pretrained_model(job).source, output.folder)
        except Exception:
            discard_export(output.folder)  # It may have failed its check.
            raise


def _finetune(plan: Plan, job: Job, output: JobOutput) -> None:
    from flaxtok.finetuning.run import finetune

    settings = plan.arms[job.arm].settings
    finetune(
        plan.pretrained_model(job).source,
        plan.tasks[job.task],
        plan.finetune_config(job),
        settings.hardware,
        output.folder,
        seed=combined_seed(job),
        packing=settings.packing,
    )


def run_serially(plan: Plan, graph: JobGraph, earlier: EarlierFolders) -> Failures:
    """Run each unfinished job in this process. A failure holds back only the jobs that need it."""
    failures: Failures = {}
    for stage in STAGES:
        jobs = [job for job in graph if job.stage == stage]
        explain_redoing(plan, jobs, earlier)
        _run_stage(plan, stage, jobs, failures)
    return failures


def explain_redoing(plan: Plan, jobs: list[Job], earlier: EarlierFolders) -> None:
    """One line for each cause that makes a job of the last run be done again."""
    by_cause: dict[str, list[str]] = {}
    for job in jobs:
        seed = str(job.pretrain_seed) if job.kind in ("pretrain", "finetune") else ""
        finetune_seed = str(job.finetune_seed) if job.kind == "finetune" else ""
        folder = earlier.get((job.arm, seed, job.task, finetune_seed, job.kind))
        output = plan.resolve(job)
        if folder is None or output is None or folder == output.folder or output.is_finished:
            continue
        if found := artifacts.readable_manifest(folder):
            cause = artifacts.differences(found.recipe, output.recipe)
            if found.files is None and (correction := _correction_since_format_1(plan, job)):
                cause += f" ({correction})"
            by_cause.setdefault(cause, []).append(job.name)
    for cause, (first, *others) in by_cause.items():
        more = f" (and {len(others):,} more)" if others else ""
        say(f"Redoing {first}{more}: {cause}.")


def _correction_since_format_1(plan: Plan, job: Job) -> str:
    """Why an input may have another fingerprint than it had, although the user changed nothing."""
    settings = plan.arms[job.arm].settings
    if job.kind == "finetune" and has_pairs(plan.tasks[job.task].splits["train"]):
        return "pairs that share their first text now stay on one side of a split"
    reads_corpus = job.kind == "pack" or (job.kind == "tokenizer" and not settings.tokenizer.source)
    if reads_corpus and any(file.is_remote for file in plan.corpus(settings.corpus).files):
        return "a remote corpus is now known by its text, since a streamed one could lose some"
    if job.kind == "tokenizer" and (settings.tokenizer.source or "").endswith(".json"):
        return "a tokenizer.json's unknown token is now the one that its model names"
    return ""


def _run_stage(plan: Plan, stage: Stage, jobs: list[Job], failures: Failures) -> None:
    # Hosts that share no disk disagree on what is finished. So every host enters every
    # pretraining, where they come to agree, and no host may carry on alone after a failure.
    spans_hosts = stage == "pretrain" and plan.study.config.hardware.spans_hosts
    cached: set[Path] = set()
    made: set[Path] = set()
    held_warnings: list[str] = []
    for place, job in enumerate(jobs, start=1):
        output = plan.resolve(job)
        if output is None or output.folder in failures or output.folder in made:
            continue
        if plan.finished_folder(job) and not spans_hosts:
            cached.add(output.folder)
        elif error := attempt(plan, job, may_fail=not spans_hosts):
            warning = note_failure(job, output, error, failures)
            if stage == "tokenizer":
                held_warnings.append(warning)
            else:
                warn(warning)
        else:
            made.add(output.folder)
            announce(job, output, f"[{place}/{len(jobs)}] " if stage == "finetune" else "")
    if held_warnings:
        require_a_tokenizer(plan, jobs, failures)
    for warning in held_warnings:
        warn(warning)
    announce_cached(stage, len(cached))


def require_a_tokenizer(plan: Plan, jobs: Iterable[Job], failures: Failures) -> None:
    """Without any, nothing can follow, and one error says more than a warning for each arm."""
    if failures and not any(plan.finished_folder(job) for job in jobs if job.stage == "tokenizer"):
        raise next(iter(failures.values()))


def announce_cached(stage: Stage, count: int) -> None:
    if count:
        say(f"{stage}: {count:,} cached")


def note_failure(job: Job, output: JobOutput, error: Exception, failures: Failures) -> str:
    """Returns the warning."""
    failures[output.folder] = error
    if job.kind != "export":
        artifacts.record_failure(output.folder, output.recipe, str(error))
    return f"{job.name} failed: {error}"


def announce(job: Job, output: JobOutput, count: str) -> None:
    if manifest := artifacts.peek(output.folder):
        say(f"{count}{job.name}: {_headline(manifest)}{manifest.seconds:,.0f} s")


def attempt(plan: Plan, job: Job, may_fail: bool) -> Exception | None:
    """The job's error, if it has one. A signal or a full disk is raised, to stop the whole run."""
    error = error_of(lambda: run_job(plan, job))
    if error and (not may_fail or isinstance(error, STOPS_THE_RUN)):
        raise error
    return error


def error_of(work: Callable[[], None]) -> FlaxtokError | None:
    """The traceback of an unexpected one is printed."""
    try:
        work()
    except Exception as error:
        if DiskFullError.explains(error):
            return DiskFullError()
        if not isinstance(error, FlaxtokError):
            traceback.print_exc()
            return FlaxtokError(f"unexpected {type(error).__name__}: {error}")
        return error.with_traceback(None)
    return None


def _headline(manifest: artifacts.Manifest) -> str:
    """The start of the line that reports a finished job."""
    match manifest.recipe.kind:
        case "tokenizer":
            return f"{cast(TokenizerSummary, manifest.summary)['vocab_size']:,} entries, "
        case "pack":
            packed = cast(PackSummary, manifest.summary)
            removed = {"duplicates": packed["duplicates"]} | packed.get("removed", {})
            counts = (f"{name.replace('_', ' ')} {n:,}, " for name, n in removed.items() if n)
            return f"{packed['tokens']:,} tokens in rows {packed['fill']:.1%} full, " + "".join(
                counts
            )
        case "pretrain":
            pretrained = cast(PretrainSummary, manifest.summary)
            if loss := pretrained["held_out_loss"]:
                return f"held-out loss {loss:.2f} (unigram {pretrained['unigram_entropy']:.2f}), "
        case "finetune" | "analysis" if "scores" in manifest.summary:
            finetuned = cast("FinetuneSummary", manifest.summary)
            metric = finetuned["metric"]
            return f"dev {metric} {finetuned['scores']['dev'][metric]:.1f}, "
    return ""
