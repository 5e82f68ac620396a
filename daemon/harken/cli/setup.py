"""The `setup` command. Each step can be skipped, given as a flag, or repeated later."""

import os
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from harken.cli import daemon, desktop_check, model, secret, service, setup_integrations
from harken.cli.commands import CommandGroup
from harken.cli.output import confirm_action, is_interactive, print_line, print_warning, prompt_text
from harken.common.errors import HarkenError
from harken.common.home import Home, abbreviate_path, write_atomically
from harken.rpc import methods
from harken.rpc.client import call_method

_PROVIDERS_BY_KEY_VARIABLE = {
    "ANTHROPIC_API_KEY": "anthropic",
    "OPENAI_API_KEY": "openai",
    "OPENROUTER_API_KEY": "openrouter",
}
_LOCAL_SERVER_PORTS = {"Ollama": 11434, "LM Studio": 1234}  # On the loopback interface.
_DOWNLOAD_QUESTION = "Download the embedded model (SmolLM3-3B, 1.9 GB; it runs on this machine and needs no key)?"
_WELCOME_TEXT = """This is how I will speak up. Reply here, or try:
- remind me in 2 minutes to stretch
- every friday at 5pm, sum up my notes"""


def register_commands(commands: CommandGroup) -> None:
    """Add `setup` to `commands`."""
    parser = commands.add("setup", run_setup)
    parser.add_argument("--model", metavar="NAME", help="as for `harken model use`")
    parser.add_argument("--base-url", metavar="URL", help="that model's server")
    setup_integrations.add_flags(parser)
    parser.add_argument("--routine", action="append", metavar="NAME", help="switch on a bundled routine")
    parser.add_argument("--service", action="store_true", help="install the service")


def run_setup(home: Home, arguments: Namespace) -> int:
    """Set up a model, a mailbox, routines, a way to reach you, and the service. With flags, only what they name."""
    provided_flags = {key for key, value in vars(arguments).items() if value and key not in ("command", "yes")}
    is_guided = is_interactive() and not (provided_flags or arguments.yes)
    # `harken` without a subcommand runs setup too, and its parser has none of these flags.
    defaults = dict.fromkeys(("model", "base_url", "routine", "service", *setup_integrations.FLAGS))
    arguments = Namespace(**(defaults | vars(arguments)))
    if not home.config.exists() and (is_guided or provided_flags):
        write_atomically(home.create().config, b"# Harken's settings. Changes take effect as you save.\n")
    if is_guided:
        print_line("Five steps. Enter skips a question, and `harken setup` comes back to it.\n")
    steps: list[Callable[[Home, Namespace, bool], None]] = [
        _configure_model,
        setup_integrations.configure_mail,
        _enable_routines,
        setup_integrations.configure_surface,
        desktop_check.verify_pop_ups,
        _install_service,
    ]
    step_results = [_run_step(partial(step, home, arguments, is_guided), is_guided=is_guided) for step in steps]
    daemon.request_reload(home)
    return 0 if all(step_results) else 1


def _run_step(step: Callable[[], None], *, is_guided: bool) -> bool:
    """Run `step`, and return whether it succeeded.

    A HarkenError is printed, not raised, so that the later steps still run. If `is_guided`, offer a retry.
    """
    while True:
        try:
            step()
            return True
        except HarkenError as error:
            print_warning(str(error))
            if not (is_guided and confirm_action("Try this step again?", assume_yes=False)):
                return False


def send_welcome_notice(home: Home) -> None:
    """Have the daemon send the first notice, which also shows the owner that the configured surface works."""
    call_method(home, methods.WELCOME, text=_WELCOME_TEXT)


def _configure_model(home: Home, arguments: Namespace, is_guided: bool) -> None:
    """Apply `--model`. Otherwise, if no model is set, offer the detected ones and then the embedded one."""
    from harken.config import loader

    if arguments.model:
        model.configure_model(home, arguments.model, arguments.base_url)
        return
    if current_name := loader.load_config(home).model.name:
        if is_guided:
            print_line(f"The model is {current_name}. `harken model use` changes it.")
        return
    if is_guided and _select_detected_model(home):
        return
    has_other_flags = any(getattr(arguments, flag) for flag in ("routine", "service", *setup_integrations.FLAGS))
    should_offer_download = is_guided or (arguments.yes and not has_other_flags)
    if should_offer_download and confirm_action(_DOWNLOAD_QUESTION, assume_yes=arguments.yes, default=True):
        model.configure_model(home, "local")
    else:
        print_line("No model is set. Reminders and `say` routines work without; `harken model use local` adds one.")


def _select_detected_model(home: Home) -> bool:
    """Offer each provider whose API key is set, then each local server. Return whether a model was configured."""
    for variable, provider in _PROVIDERS_BY_KEY_VARIABLE.items():
        if not os.environ.get(variable):
            continue
        if answer := prompt_text(f"{variable} is set. Which of its models should Harken use? "):
            model_name = answer.removeprefix(f"{provider}:")
            model.configure_model(home, f"{provider}:{model_name}")
            question = "Keep that key in the keyring, so that the service has it too?"
            if confirm_action(question, assume_yes=False, default=True):
                secret.save_secret(home, "model", os.environ[variable])
            return True
    for server_name, port in _LOCAL_SERVER_PORTS.items():
        base_url = f"http://127.0.0.1:{port}/v1"
        if model_names := fetch_model_names(base_url):
            menu_lines = [f"  {number}  {name}" for number, name in enumerate(model_names, 1)]
            print_line("\n".join([f"{server_name} is running here, with:", *menu_lines]))
            if selected_names := _parse_selection(prompt_text("Which should Harken use? "), model_names):
                model.configure_model(home, selected_names[0], base_url)
                return True
    return False


def fetch_model_names(base_url: str) -> list[str]:
    """Return up to 20 model ids of the OpenAI-compatible server at `base_url`, without embedding models.

    Return an empty list if the server gives no valid response within the timeout of 1 s.
    """
    import httpx

    try:
        entries = httpx.get(f"{base_url}/models", timeout=1, trust_env=False).json()["data"]
        return [str(entry["id"]) for entry in entries if "embed" not in entry["id"]][:20]
    except httpx.HTTPError, ValueError, KeyError, TypeError:
        return []


def _parse_selection(answer: str, names: list[str]) -> list[str]:
    """Return the `names` that `answer` lists, by name or by 1-based number. Raise HarkenError for any other token."""
    names_by_token = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    tokens = answer.replace(",", " ").split()
    for token in tokens:
        if token not in names_by_token:
            raise HarkenError(f"{token!r} is not a listed name or a number from 1 to {len(names)}.")
    return [names_by_token[token] for token in tokens]


def _enable_routines(home: Home, arguments: Namespace, is_guided: bool) -> None:
    """Install and enable the bundled routines that `--routine` names, or that the owner selects if `is_guided`."""
    from harken.config import loader
    from harken.skills import download, install, parser

    names = arguments.routine or []
    bundled_paths = download.list_bundled_skills()
    if is_guided:
        available_names = [name for name in bundled_paths if not install.find_installed_path(home, name)]
        if available_names:
            menu_lines = [
                f"  {number}  {name}: {parser.read_skill(bundled_paths[name] / 'SKILL.md').description}"
                for number, name in enumerate(available_names, 1)
            ]
            print_line("\n".join(["\nRoutines:", *menu_lines]))
            names = _parse_selection(prompt_text("Which should be switched on? (such as 1 3) "), available_names)
    for name in names:
        if name not in bundled_paths:
            raise HarkenError(f"{name} is not a bundled routine.", f"There are: {', '.join(bundled_paths)}.")
        if install.find_installed_path(home, name):
            continue
        with install.stage_source(home, str(bundled_paths[name])) as staged:
            skill = staged.files[0].skill
            assert skill
            installed_path = install.install_skill(home, skill, enable=True)
            print_line(f"{name} is on. Its file is in {abbreviate_path(installed_path)}.")
        if any(rule.mail is not None for rule in skill.wakes) and not loader.load_config(home).mail:
            print_line("It has no mailbox to watch yet. `harken setup` adds one.")


def _install_service(home: Home, arguments: Namespace, is_guided: bool) -> None:
    should_install = arguments.service
    if not should_install and is_guided and not service.can_start_service(home):
        question = "\nInstall the service, so that Harken starts when you log in?"
        should_install = confirm_action(question, assume_yes=False, default=True)
    if should_install:
        service.install_service(home, arguments)
