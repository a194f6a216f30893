"""The HARNESS_ variables, which tell a step about its run."""

import os

from harness.agents import AGENTS
from harness.execution.plan import Phase, Place, Plan, RunGitScript, Step
from harness.execution.script import RunFilePaths
from harness.model.trials import is_trial, live_name
from harness.store.folder import JobFolder

RUN_VARIABLES = (
    *("HARNESS_TRIAL", "HARNESS_ORIGINAL_RUN_ID", "HARNESS_ORIGINAL_JOB_DIR"),
    *("HARNESS_CACHE_DIR", "HARNESS_MOUNTS_FILE", "HARNESS_COMMIT_FILE"),
    *("HARNESS_RUN_ID", "HARNESS_RUN_TRIGGER", "HARNESS_RUN_SOURCE", "HARNESS_EVENT_FILE"),
    *("HARNESS_PROMPT_FILE", "HARNESS_WORKSPACE", "HARNESS_JOB_DIR", "HARNESS_NAME"),
    *("HARNESS_RUN_OUTCOME", "HARNESS_RESULT_FILE", "HARNESS_STEPS_ENV_FILES"),
    *("HARNESS_RUN_CAUSE", "HARNESS_CONTEXT_FILE", "HARNESS_SCHEMA_FILE"),
    *("HARNESS_RETRY_AFTER_FILE", "HARNESS_FACTS_FILE"),
)


def run_variables(step: Step, plan: Plan, paths: RunFilePaths, folder: JobFolder) -> dict[str, str]:
    writes_own_result = not plan.resident and plan.kind not in AGENTS
    gets_result = writes_own_result or step.reads_result
    gets_commit = step.action == RunGitScript("commit") or step.phase is Phase.PUBLISH
    values = {
        "HARNESS_NAME": live_name(plan.ref.harness),
        "HARNESS_TRIAL": int(is_trial(plan.ref.harness)),
        "HARNESS_JOB_DIR": folder.path,
        "HARNESS_RUN_ID": plan.ref.run_id,
        "HARNESS_RUN_TRIGGER": plan.trigger,
        "HARNESS_RUN_SOURCE": plan.source,
        "HARNESS_EVENT_FILE": paths.event,
        "HARNESS_PROMPT_FILE": paths.prompt,
        "HARNESS_CONTEXT_FILE": paths.context,
        "HARNESS_SCHEMA_FILE": paths.schema if step.is_main else None,
        "HARNESS_RETRY_AFTER_FILE": paths.retry_after if step.may_defer else None,
        "HARNESS_WORKSPACE": paths.workspace,
        "HARNESS_RESULT_FILE": paths.result if gets_result else None,
        "HARNESS_COMMIT_FILE": paths.commit if gets_commit and paths.workspace else None,
    }
    variables = {name: str(value) for name, value in values.items() if value}
    if step.place is Place.CONFIG_FOLDER:
        variables["HARNESS_STEPS_ENV_FILES"] = os.pathsep.join(map(str, step.env_paths))
        variables["HARNESS_FACTS_FILE"] = paths.facts
        variables["HARNESS_CACHE_DIR"] = os.path.realpath(paths.cache)
        if plan.original:
            original = JobFolder(folder.path.parent, plan.original.harness)
            variables["HARNESS_ORIGINAL_JOB_DIR"] = str(original.path)
            variables["HARNESS_ORIGINAL_RUN_ID"] = str(plan.original.run_id)
        if step.phase is Phase.WORK:
            variables["HARNESS_MOUNTS_FILE"] = paths.mounts if plan.sandbox else os.devnull
    return variables
