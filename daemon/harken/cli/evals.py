"""The `eval` command, which runs evaluation cases and records new ones from runs."""

import signal
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from harken.cli.commands import CommandGroup
from harken.cli.output import print_json, print_line
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path, write_atomically
from harken.common.text import truncate_line

if TYPE_CHECKING:
    from harken.config import Config
    from harken.evals.case import Case
    from harken.evals.runner import CaseResult

    class CaseReport(TypedDict):
        """The outcome of one case in the `--json` output. It passed if `faults` is empty."""

        name: str
        group: str
        faults: list[str]
        category: str | None
        calls: list[str]
        answer: str
        seconds: float

    class VariantReport(TypedDict):
        """The outcomes of one model and skill version, with the failure count of each category."""

        label: str
        passed: int
        categories: Counter[str | None]
        cases: list[CaseReport]


def register_commands(commands: CommandGroup) -> None:
    """Add `eval` to `commands`."""
    parser = commands.add("eval", run_evaluation, supports_json=True)
    cases_help = "files or folders of cases, `tuning`, `held-out`, or `add RUN` (default: the home's evals/)"
    parser.add_argument("cases", nargs="*", metavar="CASES", help=cases_help)
    parser.add_argument(
        "--model", action="append", metavar="NAME", help="default, local or one under [models]; twice compares"
    )
    parser.add_argument(
        "--skill", action="append", metavar="PATH", help="a version of the cases' skill; twice compares"
    )
    parser.add_argument("--only", metavar="TEXT", help="the cases with this in their name or group")
    parser.add_argument("--without", action="append", choices=("recall", "suggestions", "review"), default=[])


def run_evaluation(home: Home, arguments: Namespace) -> int:
    """Run cases in throwaway homes. Exits 1 if one fails or, in a comparison, on a regression."""
    import asyncio

    from harken.config import loader

    if arguments.cases[:1] == ["add"]:
        return _add_case(home, arguments.cases[1:])
    cases = _select_cases(home, arguments.cases, arguments.only or "")
    config = loader.load_config(home)
    worker_settings = config.worker.model_copy(update={"without": tuple(arguments.without)})
    config = config.model_copy(update={"worker": worker_settings})
    model_names = arguments.model or ["default"]
    skill_paths = arguments.skill or [None]
    variants = [(model_name, skill_path) for model_name in model_names for skill_path in skill_paths]
    if len(variants) > 2:
        raise HarkenError(
            f"--model and --skill give {len(variants)} variants, but the limit is 2.",
            "Compare two models, or two versions of a skill.",
        )
    try:
        reports = [
            asyncio.run(_run_variant(home, config, model_name, cases, skill_path, quiet=arguments.json))
            for model_name, skill_path in variants
        ]
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM

    is_comparison = len(reports) == 2
    pairs = list(zip(reports[0]["cases"], reports[-1]["cases"], strict=True))
    regressions = [old["name"] for old, new in pairs if new["faults"] and not old["faults"]]
    improvements = [old["name"] for old, new in pairs if old["faults"] and not new["faults"]]
    if arguments.json:
        print_json({"variants": reports, "regressions": regressions, "improvements": improvements})
    elif is_comparison:
        lines = [f"better: {name}" for name in improvements]
        lines += [f"worse: {name}" for name in regressions]
        print_line("\n".join(lines) or "They do alike.")
    if is_comparison:
        return 1 if regressions else 0
    return 1 if reports[0]["passed"] < len(cases) else 0


def _select_cases(home: Home, sources: list[str], name_filter: str) -> list[Case]:
    """Return the cases of `sources`, or else of the home, whose group or name contains `name_filter`.

    A source is a path or the name of a bundled suite. Raise HarkenError if no case matches.
    """
    from harken.evals.case import BUNDLED_CASES_DIRECTORY, load_cases

    paths = [
        BUNDLED_CASES_DIRECTORY / source if source in ("tuning", "held-out") else Path(source).expanduser()
        for source in sources
    ]
    if not paths and home.eval_cases.exists():
        paths = [home.eval_cases]
    cases = [case for case in load_cases(paths) if name_filter.casefold() in f"{case.group} {case.name}".casefold()]
    if not cases:
        raise HarkenError(
            "There are no such cases.", "`harken eval add RUN` makes one, and `harken eval tuning` runs Harken's own."
        )
    return cases


def _select_model(config: Config, model_name: str) -> Config:
    """Return `config` with `model_name` in every role except `review`. "default" returns `config` unchanged."""
    from harken.config import ModelSettings, RoleSettings

    if model_name == "default":
        return config
    model = config.models.get(model_name) or ModelSettings(name=model_name)
    return config.model_copy(update={"model": model, "roles": RoleSettings(review=config.roles.review)})


async def _run_variant(
    home: Home, config: Config, model_name: str, cases: list[Case], skill_path: str | None, *, quiet: bool
) -> VariantReport:
    """Run `cases` with one model and skill version, and return the report. Print each result unless `quiet`."""
    import asyncio

    from harken.evals import runner

    # Cancellation records the request in flight and removes the temporary home.
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    skill_file = Path(skill_path).expanduser().absolute() if skill_path else None
    if skill_file and skill_file.is_dir():
        skill_file /= "SKILL.md"
    secret_name = "model" if model_name == "default" else f"models.{model_name}"  # No model may get another's key.
    config = _select_model(config, model_name)
    outcomes = []
    async for outcome in runner.run_cases(home, config, secret_name, cases, skill_file):
        outcomes.append(outcome)
        if not quiet:
            _print_outcome(outcome)

    passed_count = sum(not outcome.faults for outcome in outcomes)
    categories = Counter(outcome.category for outcome in outcomes if outcome.faults)
    label = " with ".join(filter(None, [config.model.name, skill_path]))
    if not quiet:
        failures = "".join(f"; {name}: {count}" for name, count in categories.most_common())
        total_seconds = sum(outcome.seconds for outcome in outcomes)
        print_line(f"\n{label}: {passed_count} of {len(cases)} passed, in {total_seconds:.0f} s{failures}\n")
    case_reports = [_serialize_outcome(outcome) for outcome in outcomes]
    return {"label": label, "passed": passed_count, "categories": categories, "cases": case_reports}


def _print_outcome(outcome: CaseResult) -> None:
    print_line(f"{'FAIL' if outcome.faults else 'pass'}  {outcome.group}: {truncate_line(outcome.name, 90)}")
    if outcome.faults:
        for line in [*outcome.faults, *outcome.calls, outcome.answer]:
            print_line(f"        {truncate_line(line, 240)}".rstrip())


def _serialize_outcome(outcome: CaseResult) -> CaseReport:
    return {
        "name": outcome.name,
        "group": outcome.group,
        "faults": outcome.faults,
        "category": outcome.category,
        "calls": outcome.calls,
        "answer": outcome.answer,
        "seconds": outcome.seconds,
    }


def _add_case(home: Home, raw_arguments: list[str]) -> int:
    """Record the run whose id is the one item of `raw_arguments` as a case file in the home. Return exit code 0."""
    import asyncio

    import yaml

    from harken.evals import recorder
    from harken.skills.parser import slugify_name

    if len(raw_arguments) != 1 or not raw_arguments[0].isdecimal() or len(raw_arguments[0]) > 18:
        raise HarkenError("`harken eval add RUN` requires one numeric run id.")
    case = asyncio.run(recorder.record_case(home.create(), int(raw_arguments[0])))
    path = home.eval_cases / slugify_name(case.get("skill", "")) / f"run-{raw_arguments[0]}.yaml"
    if path.exists():
        raise HarkenError(f"{abbreviate_path(path)} exists already.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, yaml.safe_dump(case, sort_keys=False, allow_unicode=True).encode())
    print_line(f"Made {abbreviate_path(path)}. It expects what the run did: edit `expect` if that was wrong.")
    return 0
