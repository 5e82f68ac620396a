"""The methods of the control socket, each with the types of its result and its events.

A handler registers with one of these constants and a client calls it, so mypy checks both ends against one type.
The annotations are never evaluated, which keeps the schemas out of the CLI's start-up.
"""

from typing import TYPE_CHECKING

from harken.rpc.protocol import RpcMethod

if TYPE_CHECKING:
    from harken.rpc.schemas import dashboard, events, grants, memory, notices, runs, skills, status, timeline
    from harken_memory.exchange import Record

# The daemon
STATUS: RpcMethod[status.DaemonStatus] = RpcMethod("status")
TIMEZONE: RpcMethod[str] = RpcMethod("timezone")
RELOAD: RpcMethod[None] = RpcMethod("reload")
DOCTOR: RpcMethod[list[status.FindingJson]] = RpcMethod("doctor")
CHECK_DIRECTORIES: RpcMethod[list[status.FindingJson]] = RpcMethod("check_directories")
UNSET_VARIABLES: RpcMethod[list[str]] = RpcMethod("unset_variables")
USAGE: RpcMethod[status.UsageReport] = RpcMethod("usage")

# Requests and notices
ASK: RpcMethod[None, events.FollowEvent] = RpcMethod("ask")
FOLLOW: RpcMethod[None, events.FollowEvent] = RpcMethod("follow")
REPLY: RpcMethod[int | str | None] = RpcMethod("reply")
APPROVE: RpcMethod[int | None] = RpcMethod("approve")
DENY: RpcMethod[int | None] = RpcMethod("deny")
DISMISS: RpcMethod[None] = RpcMethod("dismiss")
INBOX: RpcMethod[list[notices.NoticeJson]] = RpcMethod("inbox")
WELCOME: RpcMethod[None] = RpcMethod("welcome")
HELD: RpcMethod[list[notices.HeldNoticeRow]] = RpcMethod("held")
PREFER: RpcMethod[str] = RpcMethod("prefer")
PREFERENCES: RpcMethod[list[notices.PreferenceRow]] = RpcMethod("preferences")
REMOVE_PREFERENCE: RpcMethod[str] = RpcMethod("remove_preference")
VERDICTS: RpcMethod[list[notices.TriageRow]] = RpcMethod("verdicts")

# Reminders and webhooks
REMIND: RpcMethod[notices.CreatedReminder] = RpcMethod("remind")
REMINDERS: RpcMethod[list[notices.ReminderRow]] = RpcMethod("reminders")
CANCEL_REMINDER: RpcMethod[str] = RpcMethod("cancel_reminder")
WAKE: RpcMethod[int] = RpcMethod("wake")
DELIVER_SPOOLED_WAKES: RpcMethod[None] = RpcMethod("deliver_spooled_wakes")

# Runs and grants
RUNS: RpcMethod[list[runs.RunRow]] = RpcMethod("runs")
PLAN: RpcMethod[runs.PlanJson | None] = RpcMethod("plan")
RETRY: RpcMethod[None] = RpcMethod("retry")
STOP: RpcMethod[list[int]] = RpcMethod("stop")
PAUSE: RpcMethod[None] = RpcMethod("pause")
RESUME: RpcMethod[None] = RpcMethod("resume")
UNDO: RpcMethod[list[runs.UndoRow]] = RpcMethod("undo")
GRANTS: RpcMethod[list[grants.GrantRow]] = RpcMethod("grants")
REVOKE: RpcMethod[str] = RpcMethod("revoke")
TIMELINE: RpcMethod[timeline.RunTimeline] = RpcMethod("timeline")
WHY_NOTICE: RpcMethod[timeline.RunTimeline | timeline.NoticeTimeline] = RpcMethod("why_notice")
WHY_FILE: RpcMethod[list[timeline.WakeExplanation]] = RpcMethod("why_file")
WHY_MAIL: RpcMethod[list[timeline.WakeExplanation]] = RpcMethod("why_mail")

# Skills and routines
SKILLS: RpcMethod[list[skills.SkillRow]] = RpcMethod("skills")
SKILL: RpcMethod[skills.SkillLocation] = RpcMethod("skill")
ENABLE_SKILL: RpcMethod[None] = RpcMethod("enable_skill")
SEARCH_SKILLS: RpcMethod[list[skills.SkillMatch]] = RpcMethod("search_skills")
SKILL_REQUEST: RpcMethod[skills.SkillDraftRequest] = RpcMethod("skill_request")
TRY_SKILL: RpcMethod[skills.SkillTrial, events.TrialEvent] = RpcMethod("try_skill")
ROUTINES: RpcMethod[list[skills.RoutineRow]] = RpcMethod("routines")
ROUTINE_RUNS: RpcMethod[list[runs.RoutineRunRow]] = RpcMethod("routine_runs")
PAUSE_ROUTINE: RpcMethod[list[int]] = RpcMethod("pause_routine")
RESUME_ROUTINE: RpcMethod[None] = RpcMethod("resume_routine")
EDIT_ROUTINE: RpcMethod[str] = RpcMethod("edit_routine")
RUN_ROUTINE: RpcMethod[int | None] = RpcMethod("run_routine")
DELETE_ROUTINE: RpcMethod[str] = RpcMethod("delete_routine")

# The dashboard
WATCH: RpcMethod[None, events.WatchEvent] = RpcMethod("watch")
OVERVIEW: RpcMethod[dashboard.Overview] = RpcMethod("overview")
SET_THEME: RpcMethod[None] = RpcMethod("set_theme")
TODAY: RpcMethod[dashboard.TodayReport] = RpcMethod("today")
THREADS_PAGE: RpcMethod[dashboard.Page[dashboard.ThreadRow]] = RpcMethod("threads_page")
RUNS_PAGE: RpcMethod[dashboard.Page[runs.DetailedRunRow]] = RpcMethod("runs_page")
SKILLS_PAGE: RpcMethod[dashboard.Page[dashboard.SkillPageRow]] = RpcMethod("skills_page")
CONVERSATION: RpcMethod[timeline.Conversation] = RpcMethod("conversation")
MARK_READ: RpcMethod[int] = RpcMethod("mark_read")
SKILL_DETAILS: RpcMethod[skills.SkillDetails] = RpcMethod("skill_details")

# Memory
MEMORY_ADD: RpcMethod[memory.MemoryJson] = RpcMethod("memory.add")
MEMORY_SEARCH: RpcMethod[list[memory.MemoryJson]] = RpcMethod("memory.search")
MEMORY_LIST: RpcMethod[list[memory.MemoryJson]] = RpcMethod("memory.list")
MEMORY_SCOPES: RpcMethod[list[str]] = RpcMethod("memory.scopes")
MEMORY_SHOW: RpcMethod[memory.MemoryDetails] = RpcMethod("memory.show")
MEMORY_EDIT: RpcMethod[memory.MemoryJson] = RpcMethod("memory.edit")
MEMORY_PIN: RpcMethod[memory.MemoryJson] = RpcMethod("memory.pin")
MEMORY_CONFIRM: RpcMethod[memory.MemoryJson] = RpcMethod("memory.confirm")
MEMORY_MOVE: RpcMethod[memory.MemoryJson] = RpcMethod("memory.move")
MEMORY_PLACE: RpcMethod[memory.ThreadPlacement] = RpcMethod("memory.place")
MEMORY_IMPORT: RpcMethod[list[tuple[int, bool]]] = RpcMethod("memory.import")
MEMORY_LINK: RpcMethod[None] = RpcMethod("memory.link")
MEMORY_INDEX: RpcMethod[memory.IndexProgress] = RpcMethod("memory.index")
MEMORY_EXPORT: RpcMethod[list[Record]] = RpcMethod("memory.export")
MEMORY_FORGET: RpcMethod[memory.ErasureReport] = RpcMethod("memory.forget")
