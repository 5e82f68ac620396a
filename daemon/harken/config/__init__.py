"""The settings of config.toml."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, ValidationInfo, field_validator, model_validator
from tzlocal import get_localzone_name

from harken.common.schedule import SECONDS_PER_DAY, normalize_zone_name
from harken.common.validation import Patterns, Table
from harken.config.calendar import CalendarSettings
from harken.config.field_types import Directories, Duration, Port, Url, Zone
from harken.config.gate import BudgetSettings, GateSettings
from harken.config.mail import MailAccount
from harken.config.mcp import McpServers
from harken.config.memory import MemorySettings
from harken.config.skills import SkillSettings
from harken.config.surfaces import SurfaceSettings
from harken.config.trigger_schema import validate_with_plugin_keys
from harken.config.web import BrowserSettings, SearchSettings

MAIN_MODEL_TABLE = "model"
REMOTE_WINDOW_TOKENS = 32_000
EMBEDDED_WINDOW_TOKENS = 8_192


def _get_system_timezone() -> str:
    try:
        return normalize_zone_name(get_localzone_name() or "UTC")
    except KeyError, ValueError:  # TZ can hold a POSIX rule instead of a zone name.
        return "UTC"


class ModelSettings(Table):
    """The [model] table, or a [models.NAME] table."""

    name: str | None = None
    base_url: Url | None = None
    window: int | None = Field(None, ge=1024)
    timeout: Duration = 300
    local: bool = False  # The owner declares that this server may receive local-only data.

    @property
    def is_local(self) -> bool:
        """Whether the model may receive local-only data: it is embedded, or `local` is set."""
        return self.local or self.is_embedded

    @property
    def is_embedded(self) -> bool:
        """Whether Harken runs the model itself: `name` is "local" or a GGUF file, and there is no `base_url`."""
        name = (self.name or "").lower()
        return not self.base_url and (name == "local" or name.endswith(".gguf"))

    @property
    def window_tokens(self) -> int:
        """The size of the context window: `window`, or the default for an embedded or a remote model."""
        return self.window or (EMBEDDED_WINDOW_TOKENS if self.is_embedded else REMOTE_WINDOW_TOKENS)


class RoleSettings(Table):
    """The [roles] table. Each value is the NAME of a [models.NAME] table, or "default"."""

    background: str | None = None
    review: str | None = None
    fallback: Patterns = ()


class LocalOnlySettings(Table):
    """The [local_only] table: the mail accounts and directories whose content no remote model may receive."""

    mail: Patterns = ()
    files: Directories = ()


class WorkerSettings(Table):
    """The [worker] table."""

    idle: Duration = 300
    background_after: Duration = 30
    without: tuple[Literal["recall", "suggestions", "review"], ...] = ()  # Features disabled for ablation.


class FileSettings(Table):
    """The [files] table: the directories that operations may read and write without approval."""

    read: Directories = Field(default_factory=lambda: (Path.home() / "Documents",))
    write: Directories = Field(default_factory=lambda: (Path.home() / "Documents/Harken",))


class WebSettings(Table):
    """The [web] table."""

    allow_local: bool = False


class WebhookSettings(Table):
    """The [webhook] table."""

    port: Port | None = None


class HeartbeatSettings(Table):
    """The [heartbeat] table: the URL of an external monitor, and the interval between pings."""

    ping: Url | None = None
    every: Duration = Field(300, ge=1)


class TraceSettings(Table):
    """The [traces] table."""

    url: Url | None = None  # Of an OpenTelemetry collector.


class RetentionSettings(Table):
    """The [retention] table."""

    steps: Duration = Field(90 * SECONDS_PER_DAY, ge=SECONDS_PER_DAY)
    work: Duration = Field(30 * SECONDS_PER_DAY, ge=SECONDS_PER_DAY)


class Config(SurfaceSettings):
    """All of config.toml. A plugin's table is in `model_extra`, as it was written."""

    model_config = ConfigDict(extra="allow")

    timezone: Zone = Field(default_factory=_get_system_timezone)
    model: ModelSettings = Field(default_factory=ModelSettings)
    models: dict[str, ModelSettings] = Field(default_factory=dict)  # Additional models, selected by name.
    roles: RoleSettings = Field(default_factory=RoleSettings)
    skills: dict[str, SkillSettings] = Field(default_factory=dict)
    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    files: FileSettings = Field(default_factory=FileSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    webhook: WebhookSettings = Field(default_factory=WebhookSettings)
    mail: dict[str, MailAccount] = Field(default_factory=dict)
    local_only: LocalOnlySettings = Field(default_factory=LocalOnlySettings)
    calendar: dict[str, CalendarSettings] = Field(default_factory=dict)
    search: SearchSettings | None = None
    browser: BrowserSettings = Field(default_factory=BrowserSettings)
    mcp: McpServers = Field(default_factory=dict)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    gate: GateSettings = Field(default_factory=GateSettings)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    heartbeat: HeartbeatSettings = Field(default_factory=HeartbeatSettings)
    traces: TraceSettings = Field(default_factory=TraceSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)

    @field_validator("roles")
    @classmethod
    def _validate_role_models(cls, roles: RoleSettings, info: ValidationInfo) -> RoleSettings:
        for name in (roles.background, roles.review, *roles.fallback):
            if name not in (None, "default", *info.data.get("models", [name])):
                raise ValueError(f"there is no [models.{name}]")
        return roles

    @field_validator("local_only")
    @classmethod
    def _validate_local_only_accounts(cls, local_only: LocalOnlySettings, info: ValidationInfo) -> LocalOnlySettings:
        for name in local_only.mail:
            if name not in info.data.get("mail", [name]):
                raise ValueError(f"there is no [mail.{name}]")
        return local_only

    @model_validator(mode="wrap")
    @classmethod
    def _validate_plugin_tables(cls, tables: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        return validate_with_plugin_keys(cls, tables, handler, lambda schema: schema.settings_type)

    @property
    def models_by_table(self) -> dict[str, ModelSettings]:
        """The settings of every model, by table name. That is also the name of the model's secret."""
        return {MAIN_MODEL_TABLE: self.model} | {f"models.{name}": settings for name, settings in self.models.items()}


def get_model_table_name(model_name: str | None) -> str:
    """Return "model" if `model_name` is None or "default", and otherwise "models.NAME"."""
    return MAIN_MODEL_TABLE if model_name in (None, "default") else f"models.{model_name}"
