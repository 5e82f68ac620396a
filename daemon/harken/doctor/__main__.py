"""The child process of `harken doctor`."""

import asyncio

from harken.common.home import Home
from harken.doctor import config_checks, connection_checks, directories, mcp_checks, memory_checks, system_checks
from harken.doctor.check_result import print_findings_and_exit, run_check
from harken.doctor.surface_checks import check_surface
from harken.registry.surfaces import create_surfaces

SLOW_CHECK_TIMEOUT_SECONDS = 180  # For a model or server that must load, or a large database.


async def main() -> None:
    """Run all checks concurrently, print their findings as one line of JSON, and exit."""
    home = Home.find()
    config = config_checks.load_config_or_defaults(home)
    checks = [
        run_check("config", config_checks.check_config(home)),
        run_check("model", connection_checks.check_model(home, config.model), SLOW_CHECK_TIMEOUT_SECONDS),
    ]
    for name, account in config.mail.items():
        checks.append(run_check(f"mail.{name}", connection_checks.check_imap(home, f"mail.{name}", account)))
    for name, account in config.mail.items():
        if account.smtp_host:
            checks.append(run_check(f"mail.{name}.smtp", connection_checks.check_smtp(home, f"mail.{name}", account)))
    for name, server in config.mcp.items():
        server_check = mcp_checks.check_mcp_server(home, name, server)
        checks.append(run_check(f"mcp.{name}", server_check, SLOW_CHECK_TIMEOUT_SECONDS))
    for name, calendar in config.calendar.items():
        calendar_check = connection_checks.check_calendar(home, f"calendar.{name}", calendar)
        checks.append(run_check(f"calendar.{name}", calendar_check))
    for name, model_settings in config.models.items():
        model_check = connection_checks.check_model(home, model_settings, f"models.{name}")
        checks.append(run_check(f"models.{name}", model_check, SLOW_CHECK_TIMEOUT_SECONDS))
    checks += [run_check(surface.name, check_surface(surface)) for surface in create_surfaces(home, config)]
    checks += [
        run_check("files", directories.check_directories(home, config), directories.CHECK_TIMEOUT_SECONDS),
        run_check("recall", asyncio.to_thread(memory_checks.check_recall, config.memory)),
        run_check("keyring", asyncio.to_thread(system_checks.check_keyring, home)),
        run_check("sandbox", asyncio.to_thread(system_checks.check_sandbox)),
        run_check("service", asyncio.to_thread(system_checks.check_service, home)),
        run_check("databases", asyncio.to_thread(system_checks.check_databases, home), SLOW_CHECK_TIMEOUT_SECONDS),
        run_check("disk", asyncio.to_thread(system_checks.check_disk, home)),
    ]
    findings = await asyncio.gather(*checks)
    print_findings_and_exit(findings)


asyncio.run(main())
