"""Create the components of the surfaces, and send alarms that bypass the store."""

import asyncio
import logging

from harken.common.errors import HarkenError
from harken.parts.part import Part
from harken.registry.surfaces import create_surfaces
from harken.resident.run_control import RunController
from harken.resident.surface_listener import SurfaceListener
from harken.store import outbox
from harken.surfaces import Message, Surface
from harken.surfaces.outbox_sender import OutboxSender
from harken.triggers.intake import Intake

log = logging.getLogger(__name__)


def create_surface_components(intake: Intake, run_controller: RunController) -> list[Part]:
    """Return a sender for each configured surface, and a listener for each that accepts answers.

    The desktop receives every notice. Each other surface is the fallback for those that precede it.
    """
    components: list[Part] = []
    surfaces = create_surfaces(intake.home, intake.config)
    fallback_chain = [surface.name for surface in surfaces if surface.name != "desktop"]
    for surface in surfaces:
        preferred_surfaces = (
            fallback_chain[: fallback_chain.index(surface.name)] if surface.name in fallback_chain else None
        )
        sender = OutboxSender(surface, intake.db, intake.health, lambda: intake.config, preferred_surfaces)
        components.append(sender)
        if surface.listens:
            components.append(SurfaceListener(intake, run_controller, surface, sender.settings))
    return components


async def broadcast_alarm(intake: Intake, title: str, body: str) -> None:
    """Send an urgent message to every surface without using the store.

    Each gets one attempt, and failures are logged.
    """
    message = Message(outbox.generate_message_id(), title, body, pressing=True)
    await asyncio.gather(*(_send_alarm(surface, message) for surface in create_surfaces(intake.home, intake.config)))


async def _send_alarm(surface: Surface, message: Message) -> None:
    try:
        await surface.send(message)
    except Exception as error:
        cause = error.cause if isinstance(error, HarkenError) else type(error).__name__
        log.warning("%s: the alarm was not sent. %s", surface.name, cause)
