"""Which jobs make the same artifact, told from the settings before any key can be worked out."""

from flaxtok import artifacts
from flaxtok.config import RawSettings
from flaxtok.study.jobs import Job, JobGraph
from flaxtok.study.plan import Plan


def job_identities(plan: Plan, graph: JobGraph) -> dict[Job, str]:
    """Jobs with one identity share an artifact, except baselines whose windows differ.

    It reads no data, so that it is the same on every machine.
    """
    settings = {name: arm.result_settings() for name, arm in plan.arms.items()}
    return {
        job: artifacts.digest([job.kind, _deciding_settings(plan, job, settings[job.arm])])
        for job in graph
    }


def _deciding_settings(plan: Plan, job: Job, used: RawSettings) -> object:
    arm = plan.arms[job.arm]
    tokenizer = [used["normalize"], used["tokenizer"]]
    if not arm.settings.tokenizer.source:
        tokenizer.append(used["corpus"])
    packed = [tokenizer, used["corpus"], arm.settings.model.max_length, used["packing"]]
    model = [packed if arm.pretrains else tokenizer, used["model"], used["pretrain"]]
    match job.kind:
        case "tokenizer" | "analyses":
            return tokenizer
        case "prefix-free":
            return arm.existing_model
        case "pack":
            return packed
        case "pretrain" | "likelihood":
            return [model, job.pretrain_seed]
        case "export":
            return job.arm
        case "finetune":
            config = plan.finetune_config(job).keyed_settings()
            return [model, job.pretrain_seed, job.task, config, used["packing"], job.finetune_seed]
        case "baseline":
            return [tokenizer, job.task]
