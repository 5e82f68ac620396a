PRAGMA auto_vacuum = 0;
PRAGMA application_id = 0;
PRAGMA user_version = 11;
BEGIN;
CREATE TABLE threads (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    title   TEXT NOT NULL,
    routine TEXT,
    scope   TEXT NOT NULL DEFAULT 'user',
    mark    TEXT,  -- where outside text first came from; NULL while the thread is clean
    created REAL NOT NULL
, surface TEXT);
CREATE TABLE runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    thread     INTEGER NOT NULL REFERENCES threads,
    trigger    TEXT NOT NULL,
    routine    TEXT,
    state      TEXT NOT NULL DEFAULT 'queued'
               CHECK (state IN ('queued', 'running', 'waiting', 'done', 'failed', 'cancelled')),
    generation INTEGER NOT NULL DEFAULT 0,  -- raised whenever the run changes hands
    crashes    INTEGER NOT NULL DEFAULT 0,  -- worker deaths since its last step
    attempts   INTEGER NOT NULL DEFAULT 0,  -- failed model calls since its last step
    waits_for  INTEGER,                     -- a notice
    worked     REAL NOT NULL DEFAULT 0,     -- seconds, waiting aside
    outcome    TEXT,                        -- answered, notified, quiet, failed, over budget, cancelled
    answer     TEXT,                        -- the last words, or why it failed
    told       INTEGER NOT NULL DEFAULT 0,  -- the owner has seen how it ended
    created    REAL NOT NULL,
    changed    REAL NOT NULL
, parent INTEGER, call TEXT);
CREATE INDEX runs_open ON runs (state, routine) WHERE state IN ('queued', 'running', 'waiting');
CREATE INDEX runs_untold ON runs (id) WHERE NOT told AND state IN ('done', 'failed');
CREATE INDEX runs_by_thread ON runs (thread);
CREATE INDEX runs_by_routine ON runs (routine, id) WHERE routine IS NOT NULL;
CREATE TABLE wakes (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    key     TEXT UNIQUE,
    trigger TEXT NOT NULL,
    thread  INTEGER NOT NULL REFERENCES threads,
    run     INTEGER REFERENCES runs,  -- NULL while no model has been needed
    summary TEXT NOT NULL,
    text    TEXT NOT NULL,
    facts   TEXT NOT NULL,            -- JSON: what the trigger knows, such as a path or a UID
    outside INTEGER NOT NULL,
    created REAL NOT NULL
);
CREATE INDEX wakes_by_run ON wakes (run);
CREATE INDEX wakes_by_thread ON wakes (thread);
CREATE TABLE steps (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    run     INTEGER NOT NULL REFERENCES runs,
    kind    TEXT NOT NULL,  -- prompt, response, decision, intent, result
    call    TEXT,           -- the call that a decision, intent or result is about
    data    TEXT NOT NULL,  -- JSON
    created REAL NOT NULL
);
CREATE INDEX steps_by_run ON steps (run);
CREATE TABLE notices (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    key     TEXT UNIQUE,
    thread  INTEGER NOT NULL REFERENCES threads,
    run     INTEGER REFERENCES runs,
    kind    TEXT NOT NULL CHECK (kind IN ('message', 'question', 'approval', 'health')),
    title   TEXT NOT NULL,
    body    TEXT NOT NULL,
    source  TEXT,           -- the outside text that it may repeat
    data    TEXT NOT NULL,  -- JSON: a question's options, what an approval covers
    open    INTEGER NOT NULL DEFAULT 1,
    verdict TEXT,           -- of an approval
    answer  TEXT,
    created REAL NOT NULL
, urgency TEXT NOT NULL DEFAULT 'normal' CHECK (urgency IN ('low', 'normal', 'urgent')));
CREATE INDEX notices_open ON notices (kind) WHERE open;
CREATE INDEX notices_by_run ON notices (run) WHERE run IS NOT NULL;
CREATE INDEX notices_by_thread ON notices (thread);
CREATE TABLE heartbeats (
    name   TEXT PRIMARY KEY,
    state  TEXT NOT NULL CHECK (state IN ('ok', 'late', 'failed', 'stuck')),
    detail TEXT NOT NULL,
    fix    TEXT NOT NULL,
    network INTEGER NOT NULL DEFAULT 0,  -- the failure is one of the network
    beat   REAL NOT NULL,
    due    REAL,
    since  REAL NOT NULL,  -- when it last changed between ok and not
    notice INTEGER REFERENCES notices  -- the failure that the owner was told of and that still stands
);
CREATE TABLE jobs (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    key      TEXT NOT NULL UNIQUE,
    routine  TEXT,           -- the routine to wake; NULL for a reminder or a single expectation
    text     TEXT NOT NULL,
    schedule TEXT NOT NULL,  -- JSON
    due      REAL,           -- NULL when it is over
    awaits   TEXT,           -- JSON: what an expectation waits for
    met      INTEGER NOT NULL DEFAULT 0,
    run      INTEGER,        -- the run that made it
    mark     TEXT,
    created  REAL NOT NULL
);
CREATE INDEX jobs_by_due ON jobs (due) WHERE due IS NOT NULL;
CREATE INDEX jobs_by_run ON jobs (run) WHERE run IS NOT NULL;
CREATE TABLE file_watches (
    id      INTEGER PRIMARY KEY,
    key     TEXT NOT NULL UNIQUE,
    since   REAL NOT NULL,  -- files older than this were already there
    scanned INTEGER NOT NULL DEFAULT 0,
    dropped REAL            -- since when nothing has used it
);
CREATE TABLE files (
    watch   INTEGER NOT NULL REFERENCES file_watches ON DELETE CASCADE,
    path    BLOB NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (watch, path)
) WITHOUT ROWID;
CREATE TABLE mail_cursors (
    mailbox  TEXT PRIMARY KEY,  -- user, host and folder
    validity INTEGER NOT NULL,
    uid      INTEGER NOT NULL,  -- the last one handled
    renamed  INTEGER NOT NULL,  -- UIDs up to here were given out by a change of UIDVALIDITY
    since    REAL NOT NULL,     -- mail that arrived before this was already there
    dropped  REAL               -- since when the config has not named it
);
CREATE TABLE mail_seen (
    mailbox     TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (mailbox, fingerprint)
) WITHOUT ROWID;
CREATE TABLE own_work (
    name    TEXT PRIMARY KEY,
    created REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE skills (
    id       INTEGER PRIMARY KEY,
    path     TEXT NOT NULL UNIQUE,
    version  TEXT NOT NULL,
    name     TEXT NOT NULL,
    skill    TEXT,           -- JSON: the last version that loaded
    routine  INTEGER NOT NULL,
    problems TEXT NOT NULL,  -- JSON
    broken   INTEGER NOT NULL
, rank INTEGER NOT NULL DEFAULT 0, enabled INTEGER NOT NULL DEFAULT 1, offered INTEGER NOT NULL DEFAULT 1, slug TEXT NOT NULL DEFAULT '', requires TEXT, unmet TEXT NOT NULL DEFAULT '[]');
CREATE TABLE flags (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON
) WITHOUT ROWID;
CREATE TABLE grants (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    operation TEXT NOT NULL,
    reach     TEXT NOT NULL,  -- JSON: the limit on its arguments
    per_day   INTEGER,
    routine   TEXT,           -- NULL: the owner's own conversations
    digest    TEXT,           -- of the routine's folder
    created   REAL NOT NULL
);
CREATE TABLE grant_uses (
    grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
    call     TEXT NOT NULL,
    amount   INTEGER NOT NULL,
    created  REAL NOT NULL,
    PRIMARY KEY (grant_id, call)
) WITHOUT ROWID;
CREATE TABLE surfaces (
    name       TEXT PRIMARY KEY REFERENCES heartbeats ON DELETE CASCADE,
    address    TEXT NOT NULL,           -- a digest of where it sends to
    seen       INTEGER NOT NULL,        -- the last notice that was considered for it
    not_before REAL NOT NULL DEFAULT 0  -- the other side asked for this wait
, behind TEXT, cursor TEXT NOT NULL DEFAULT '') WITHOUT ROWID;
CREATE TABLE outbox (
    surface TEXT NOT NULL REFERENCES surfaces ON DELETE CASCADE,
    notice  INTEGER NOT NULL REFERENCES notices ON DELETE CASCADE,
    state   TEXT NOT NULL CHECK (state IN ('new', 'held', 'standby', 'queued', 'sending', 'sent')),
    message TEXT,                     -- the id of the message that carries it, fixed before the first try
    waited  REAL NOT NULL DEFAULT 0,  -- waking seconds for which it has been held
    PRIMARY KEY (notice, surface)
) WITHOUT ROWID;
CREATE INDEX outbox_by_state ON outbox (surface, state, message);
CREATE TABLE effects (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    run       INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    call      TEXT NOT NULL UNIQUE,
    operation TEXT NOT NULL,
    summary   TEXT NOT NULL,
    data      TEXT NOT NULL,  -- JSON
    undone    REAL,
    created   REAL NOT NULL
);
CREATE INDEX effects_by_run ON effects (run);
CREATE INDEX effects_by_time ON effects (created);
CREATE TABLE usage (
    day     TEXT NOT NULL,     -- in the owner's zone
    routine TEXT NOT NULL,     -- '': the owner's own conversations
    model   TEXT NOT NULL,
    calls   INTEGER NOT NULL,
    input   INTEGER NOT NULL,
    output  INTEGER NOT NULL,
    cached  INTEGER NOT NULL,  -- of the input
    tokens  INTEGER NOT NULL,  -- what counts against the cap: nothing for the embedded model
    dollars REAL,              -- NULL while no price is known
    PRIMARY KEY (day, routine, model)
) WITHOUT ROWID;
CREATE TABLE memory_uses (
    memory INTEGER NOT NULL,
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (memory, run)
) WITHOUT ROWID;
CREATE INDEX memory_uses_by_run ON memory_uses (run);
CREATE INDEX skills_by_name ON skills (name, rank, path) WHERE skill IS NOT NULL;
CREATE INDEX skills_by_slug ON skills (slug);
CREATE INDEX skills_by_requirement ON skills (requires, unmet) WHERE requires IS NOT NULL;
CREATE VIEW chosen_skills AS SELECT * FROM skills s WHERE skill IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM skills o WHERE o.name = s.name AND o.skill IS NOT NULL AND (o.rank, o.path) < (s.rank, s.path));
CREATE VIEW live_skills AS SELECT * FROM chosen_skills WHERE offered AND unmet = '[]';
CREATE TABLE mcp_servers (
    name   TEXT PRIMARY KEY,
    digest TEXT NOT NULL,  -- of its settings
    tools  TEXT            -- JSON; NULL until it has been asked
);
CREATE TABLE verdicts (
    wake     INTEGER PRIMARY KEY REFERENCES wakes ON DELETE CASCADE,
    routine  TEXT NOT NULL,
    sender   TEXT NOT NULL,               -- a mail's bare address, or the host of a feed or page; else ''
    run      INTEGER REFERENCES runs ON DELETE SET NULL,  -- the run that sorts it; NULL if a rule did
    category TEXT,                        -- NULL until it is sorted
    judge    TEXT CHECK (judge IN ('rule', 'model', 'default')),
    reason   TEXT NOT NULL DEFAULT '',
    outcomes TEXT NOT NULL DEFAULT '[]',  -- JSON: tell, digest, run or ignore
    held     INTEGER NOT NULL DEFAULT 1,  -- the next digest lists it
    notice   INTEGER REFERENCES notices   -- where the owner last heard of it
);
CREATE INDEX verdicts_held ON verdicts (routine) WHERE held;
CREATE INDEX verdicts_by_run ON verdicts (run) WHERE run IS NOT NULL;
CREATE TABLE poll_cursors (
    key    TEXT PRIMARY KEY,
    state  TEXT NOT NULL,  -- JSON: what was last seen
    looked REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE unchecked (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    routine TEXT NOT NULL,
    trigger TEXT NOT NULL,
    key     TEXT UNIQUE,
    wake    TEXT NOT NULL  -- JSON
);
CREATE INDEX unchecked_by_routine ON unchecked (routine, id);
CREATE TABLE findable (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    capability  TEXT NOT NULL,  -- 'skills' for a skill
    name        TEXT NOT NULL,
    description TEXT NOT NULL,
    model       TEXT,           -- that made the vector
    vector      BLOB,
    UNIQUE (capability, name)
);
CREATE INDEX findable_by_model ON findable (model);
CREATE VIRTUAL TABLE findable_words USING fts5 (words, tokenize = 'porter unicode61 remove_diacritics 2');
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE TABLE plans (
    thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    run    INTEGER NOT NULL,  -- the last to change it
    goal   TEXT NOT NULL,
    tasks  TEXT NOT NULL      -- JSON
);
CREATE TABLE conversations (
    thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    last   REAL NOT NULL
);
CREATE INDEX conversations_by_time ON conversations (last);
CREATE INDEX notices_open_by_thread ON notices (thread) WHERE open;
CREATE INDEX runs_by_time ON runs (created);
CREATE INDEX runs_failed ON runs (id) WHERE state = 'failed';
CREATE INDEX runs_of_owner ON runs (id) WHERE trigger = 'owner';
CREATE TABLE costs (
    run     INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    tokens  INTEGER NOT NULL,
    dollars REAL  -- NULL while no price is known
);
CREATE INDEX jobs_by_routine ON jobs (routine, due) WHERE routine IS NOT NULL;
CREATE INDEX skills_in_order ON skills (name, rank, path, routine);
CREATE INDEX wakes_by_path ON wakes (json_extract(facts, '$.path')) WHERE trigger = 'files';
CREATE INDEX wakes_by_message ON wakes (json_extract(facts, '$.message_id')) WHERE trigger = 'mail';
CREATE TABLE deliveries (
    surface TEXT NOT NULL REFERENCES surfaces ON DELETE CASCADE,
    notice  INTEGER NOT NULL REFERENCES notices ON DELETE CASCADE,
    token   TEXT NOT NULL UNIQUE,
    refs    TEXT NOT NULL DEFAULT '[]',  -- JSON: the other side's ids of its messages
    sent    REAL,
    buttons INTEGER NOT NULL DEFAULT 0,  -- it shows some, which go when the notice is closed
    PRIMARY KEY (notice, surface)
) WITHOUT ROWID;
CREATE INDEX deliveries_by_time ON deliveries (surface, sent);
CREATE INDEX deliveries_with_buttons ON deliveries (surface) WHERE buttons;
CREATE TABLE heard (
    surface TEXT NOT NULL,
    key     TEXT NOT NULL,
    thread  INTEGER,
    created REAL NOT NULL,
    PRIMARY KEY (surface, key)
) WITHOUT ROWID;
CREATE INDEX heard_by_time ON heard (surface, created);
CREATE TABLE holds (
    notice INTEGER PRIMARY KEY REFERENCES notices ON DELETE CASCADE,
    reason TEXT NOT NULL,
    fate   TEXT NOT NULL CHECK (fate IN ('later', 'digest', 'never')),
    until  REAL  -- NULL once that is settled
);
CREATE INDEX holds_by_time ON holds (until) WHERE until IS NOT NULL;
CREATE TABLE preferences (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    way     TEXT NOT NULL CHECK (way IN ('more', 'less', 'mute')),
    routine TEXT NOT NULL,
    sender  TEXT NOT NULL,
    thread  INTEGER NOT NULL,
    created REAL NOT NULL,
    UNIQUE (routine, sender, thread)
);
CREATE INDEX verdicts_by_notice ON verdicts (notice) WHERE notice IS NOT NULL;
INSERT INTO threads VALUES (1, 'Case undo with green tea', NULL, 'user', NULL, 1799535369.5251236, NULL);
INSERT INTO threads VALUES (2, 'Case grant', NULL, 'user', 'the file ~/private/diary.txt', 1799535371.150351, NULL);
INSERT INTO threads VALUES (3, 'Case approval', NULL, 'user', 'the mails that a search found', 1799535371.5156474, NULL);
INSERT INTO threads VALUES (4, 'Case local', NULL, 'user', 'local only: what you asked with /local', 1799535371.6958342, NULL);
INSERT INTO threads VALUES (5, 'Case provider', NULL, 'user', NULL, 1799535371.7820618, NULL);
INSERT INTO threads VALUES (6, 'Case bad_arguments', NULL, 'user', NULL, 1799535371.8174882, NULL);
INSERT INTO threads VALUES (7, 'Case empty_memory_search', NULL, 'user', NULL, 1799535371.913869, NULL);
INSERT INTO threads VALUES (8, 'Case empty_mail_search', NULL, 'user', NULL, 1799535372.031807, NULL);
INSERT INTO threads VALUES (9, 'Case empty_file_search', NULL, 'user', NULL, 1799535372.223164, NULL);
INSERT INTO threads VALUES (10, 'Case missing_file', NULL, 'user', NULL, 1799535372.3361557, NULL);
INSERT INTO threads VALUES (11, 'Case blocked', NULL, 'user', NULL, 1799535372.431361, NULL);
INSERT INTO threads VALUES (12, 'watcher: finished.txt', 'watcher', 'user', 'the file ~/Documents/Inbox/finished.txt', 1799535373.822597, NULL);
INSERT INTO threads VALUES (13, 'watcher: Mail from Sender <sender@example.com>: finished-subject', 'watcher', 'user', 'mail from sender@example.com', 1799535374.4634628, NULL);
INSERT INTO threads VALUES (14, 'watcher: deploy', 'watcher', 'user', 'the webhook deploy', 1799535374.5389304, NULL);
INSERT INTO threads VALUES (15, 'ticker: Its time has come: Sat 9 Jan 2027 23:56.', 'ticker', 'user', NULL, 1799535376.637346, NULL);
INSERT INTO threads VALUES (16, 'Case question', NULL, 'user', NULL, 1799535376.7345467, NULL);
INSERT INTO threads VALUES (17, 'The model scripted has a small window', NULL, 'user', NULL, 1799535376.8394032, NULL);
INSERT INTO threads VALUES (18, 'watcher: queued.txt', 'watcher', 'user', 'the file ~/Documents/Inbox/queued.txt', 1799535377.741187, NULL);
INSERT INTO threads VALUES (19, 'watcher: Mail from Sender <sender@example.com>: queued-subject', 'watcher', 'user', 'mail from sender@example.com', 1799535378.344002, NULL);
INSERT INTO threads VALUES (20, 'watcher: deploy', 'watcher', 'user', 'the webhook deploy', 1799535378.416549, NULL);
INSERT INTO runs VALUES (1, 1, 'owner', NULL, 'done', 2, 0, 0, NULL, 0.41371804799928213, 'answered', 'Done.', 1, 1799535369.5257494, 1799535371.1412203, NULL, NULL);
INSERT INTO runs VALUES (2, 2, 'owner', NULL, 'done', 4, 0, 0, NULL, 0.1402385530018364, 'answered', 'Done.', 1, 1799535371.1509156, 1799535371.5034058, NULL, NULL);
INSERT INTO runs VALUES (3, 3, 'owner', NULL, 'waiting', 1, 0, 0, 3, 0.16293275200223434, NULL, NULL, 0, 1799535371.5162015, 1799535371.6886878, NULL, NULL);
INSERT INTO runs VALUES (4, 4, 'owner', NULL, 'done', 2, 0, 0, NULL, 0.0503431700017245, 'answered', 'Read.', 1, 1799535371.698138, 1799535371.7749407, NULL, NULL);
INSERT INTO runs VALUES (5, 5, 'owner', NULL, 'failed', 2, 0, 0, NULL, 0.018480766000720905, 'failed', 'The model scripted refused the request: HTTP 400, refused.', 1, 1799535371.7824583, 1799535371.8107336, NULL, NULL);
INSERT INTO runs VALUES (6, 6, 'owner', NULL, 'failed', 2, 0, 0, NULL, 0.08172162399932859, 'failed', 'This is not finished.
- No reminder was set: that takes a call to schedule.
Done: nothing that changes anything.
The model''s last words: I have set a reminder for you.', 1, 1799535371.8178606, 1799535371.9067888, NULL, NULL);
INSERT INTO runs VALUES (7, 7, 'owner', NULL, 'failed', 2, 0, 0, NULL, 0.10214778600129648, 'failed', 'This is not finished.
- No reminder was set: that takes a call to schedule.
Done: nothing that changes anything.
The model''s last words: I have set a reminder for you.', 1, 1799535371.9142447, 1799535372.0237627, NULL, NULL);
INSERT INTO runs VALUES (8, 8, 'owner', NULL, 'failed', 2, 0, 0, NULL, 0.17458407400044962, 'failed', 'This is not finished.
- No reminder was set: that takes a call to schedule.
Done: nothing that changes anything.
The model''s last words: I have set a reminder for you.', 1, 1799535372.0322187, 1799535372.2158947, NULL, NULL);
INSERT INTO runs VALUES (9, 9, 'owner', NULL, 'failed', 2, 0, 0, NULL, 0.09749546700186329, 'failed', 'This is not finished.
- No reminder was set: that takes a call to schedule.
Done: nothing that changes anything.
The model''s last words: I have set a reminder for you.', 1, 1799535372.2234864, 1799535372.3285244, NULL, NULL);
INSERT INTO runs VALUES (10, 10, 'owner', NULL, 'failed', 2, 0, 0, NULL, 0.08093249800003832, 'failed', 'This is not finished.
- No reminder was set: that takes a call to schedule.
Done: nothing that changes anything.
The model''s last words: I have set a reminder for you.', 1, 1799535372.3366215, 1799535372.4252055, NULL, NULL);
INSERT INTO runs VALUES (11, 11, 'owner', NULL, 'failed', 2, 0, 0, NULL, 0.06954747200143174, 'failed', 'This is not finished.
- No reminder was set: that takes a call to schedule.
Done: nothing that changes anything.
The model''s last words: I have set a reminder for you.', 1, 1799535372.431742, 1799535372.508303, NULL, NULL);
INSERT INTO runs VALUES (12, 12, 'files', 'watcher', 'done', 2, 0, 0, NULL, 0.03168553200157476, 'quiet', 'Done.', 1, 1799535373.8272798, 1799535373.8918881, NULL, NULL);
INSERT INTO runs VALUES (13, 13, 'mail', 'watcher', 'done', 2, 0, 0, NULL, 0.041204903998732334, 'quiet', 'Done.', 1, 1799535374.4637442, 1799535374.5202684, NULL, NULL);
INSERT INTO runs VALUES (14, 14, 'webhook', 'watcher', 'done', 2, 0, 0, NULL, 0.03345907699986128, 'quiet', 'Done.', 1, 1799535374.5391443, 1799535374.5887973, NULL, NULL);
INSERT INTO runs VALUES (15, 15, 'timer', 'ticker', 'done', 2, 0, 0, NULL, 0.04150844199830317, 'quiet', 'Done.', 1, 1799535376.6376295, 1799535376.6917512, NULL, NULL);
INSERT INTO runs VALUES (16, 16, 'owner', NULL, 'waiting', 3, 0, 0, 5, 0.13492721100192284, NULL, NULL, 0, 1799535376.7353384, 1799535376.9233913, NULL, NULL);
INSERT INTO runs VALUES (17, 18, 'files', 'watcher', 'queued', 0, 0, 0, NULL, 0.0, NULL, NULL, 1, 1799535377.7425978, 1799535377.7425978, NULL, NULL);
INSERT INTO runs VALUES (18, 19, 'mail', 'watcher', 'queued', 0, 0, 0, NULL, 0.0, NULL, NULL, 1, 1799535378.3442018, 1799535378.3442018, NULL, NULL);
INSERT INTO runs VALUES (19, 20, 'webhook', 'watcher', 'queued', 0, 0, 0, NULL, 0.0, NULL, NULL, 1, 1799535378.4167712, 1799535378.4167712, NULL, NULL);
INSERT INTO wakes VALUES (1, NULL, 'owner', 1, 1, 'Case undo with green tea', 'Case undo with green tea', '{}', 0, 1799535369.526815);
INSERT INTO wakes VALUES (2, NULL, 'owner', 2, 2, 'Case grant', 'Case grant', '{}', 0, 1799535371.1515744);
INSERT INTO wakes VALUES (3, NULL, 'owner', 3, 3, 'Case approval', 'Case approval', '{}', 0, 1799535371.5168273);
INSERT INTO wakes VALUES (4, NULL, 'owner', 4, 4, 'Case local', 'Case local', '{"local": true, "files": []}', 0, 1799535371.6986392);
INSERT INTO wakes VALUES (5, NULL, 'owner', 5, 5, 'Case provider', 'Case provider', '{}', 0, 1799535371.7830029);
INSERT INTO wakes VALUES (6, NULL, 'owner', 6, 6, 'Case bad_arguments', 'Case bad_arguments', '{}', 0, 1799535371.8184044);
INSERT INTO wakes VALUES (7, NULL, 'owner', 7, 7, 'Case empty_memory_search', 'Case empty_memory_search', '{}', 0, 1799535371.9149215);
INSERT INTO wakes VALUES (8, NULL, 'owner', 8, 8, 'Case empty_mail_search', 'Case empty_mail_search', '{}', 0, 1799535372.0329008);
INSERT INTO wakes VALUES (9, NULL, 'owner', 9, 9, 'Case empty_file_search', 'Case empty_file_search', '{}', 0, 1799535372.224024);
INSERT INTO wakes VALUES (10, NULL, 'owner', 10, 10, 'Case missing_file', 'Case missing_file', '{}', 0, 1799535372.337208);
INSERT INTO wakes VALUES (11, NULL, 'owner', 11, 11, 'Case blocked', 'Case blocked', '{}', 0, 1799535372.4322515);
INSERT INTO wakes VALUES (12, 'watcher:file:"@USER_DIRECTORY@/Documents/Inbox/finished.txt":5:1799535373322523930:1799535373.3225238', 'files', 12, 12, 'New file: @USER_DIRECTORY@/Documents/Inbox/finished.txt', 'New file: @USER_DIRECTORY@/Documents/Inbox/finished.txt', '{"path": "@USER_DIRECTORY@/Documents/Inbox/finished.txt", "name": "finished.txt", "source": "the file ~/Documents/Inbox/finished.txt"}', 1, 1799535373.8280046);
INSERT INTO wakes VALUES (13, 'watcher:mail:owner@example.org@localhost/INBOX:1799535365:2:b41455dc77b528f28667c418', 'mail', 13, 13, 'Mail from Sender <sender@example.com>: finished-subject', 'From: Sender <sender@example.com>
To: owner@example.org
Date: Sat, 09 Jan 2027 22:56:13 -0000
Subject: finished-subject

finished-body', '{"account": "personal", "folder": "INBOX", "uid": 2, "validity": 1799535365, "message_id": "<finished@example.com>", "from": "Sender <sender@example.com>", "to": "owner@example.org", "subject": "finished-subject", "sender": "sender@example.com", "recipients": ["owner@example.org"], "bulk": false, "automatic": false, "source": "mail from sender@example.com", "remark": ""}', 1, 1799535374.464354);
INSERT INTO wakes VALUES (14, NULL, 'webhook', 14, 14, 'The webhook deploy was called.', 'The webhook deploy was called.

finished-payload', '{"name": "deploy", "text": "finished-payload", "source": "the webhook deploy"}', 1, 1799535374.539559);
INSERT INTO wakes VALUES (15, 'ticker:job:4:1799535376.6312017', 'timer', 15, 15, 'Its time has come: Sat 9 Jan 2027 23:56.', 'Its time has come: Sat 9 Jan 2027 23:56.', '{"job": 4, "due": 1799535376.6312017, "late": false, "missed": 0, "remark": "", "skipped": false, "useless_after": null, "source": null, "first_due": 1799535376.6312017}', 0, 1799535376.6383948);
INSERT INTO wakes VALUES (16, NULL, 'owner', 16, 16, 'Case question', 'Case question', '{}', 0, 1799535376.735922);
INSERT INTO wakes VALUES (17, 'watcher:file:"@USER_DIRECTORY@/Documents/Inbox/queued.txt":5:1799535377244724522:1799535377.2447245', 'files', 18, 17, 'New file: @USER_DIRECTORY@/Documents/Inbox/queued.txt', 'New file: @USER_DIRECTORY@/Documents/Inbox/queued.txt', '{"path": "@USER_DIRECTORY@/Documents/Inbox/queued.txt", "name": "queued.txt", "source": "the file ~/Documents/Inbox/queued.txt"}', 1, 1799535377.7431464);
INSERT INTO wakes VALUES (18, 'watcher:mail:owner@example.org@localhost/INBOX:1799535365:3:03d550804096247373fcdd76', 'mail', 19, 18, 'Mail from Sender <sender@example.com>: queued-subject', 'From: Sender <sender@example.com>
To: owner@example.org
Date: Sat, 09 Jan 2027 22:56:17 -0000
Subject: queued-subject

queued-body', '{"account": "personal", "folder": "INBOX", "uid": 3, "validity": 1799535365, "message_id": "<queued@example.com>", "from": "Sender <sender@example.com>", "to": "owner@example.org", "subject": "queued-subject", "sender": "sender@example.com", "recipients": ["owner@example.org"], "bulk": false, "automatic": false, "source": "mail from sender@example.com", "remark": ""}', 1, 1799535378.3447778);
INSERT INTO wakes VALUES (19, NULL, 'webhook', 20, 19, 'The webhook deploy was called.', 'The webhook deploy was called.

queued-payload', '{"name": "deploy", "text": "queued-payload", "source": "the webhook deploy"}', 1, 1799535378.417185);
INSERT INTO steps VALUES (1, 1, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner drinks green tea.\n\nCase undo with green tea", "recalled": [1], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535370.7805433);
INSERT INTO steps VALUES (2, 1, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"write_file\", \"args\": {\"path\": \"~/Documents/Harken/plan.txt\", \"content\": \"Second version.\"}}", "tool_call_id": "call_0", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:10.838588Z", "request_timestamp": "2027-01-09T22:56:10.786018Z", "duration": "PT0.057256S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535370.7855139}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535370.847057);
INSERT INTO steps VALUES (3, 1, 'decision', '2.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535370.859317);
INSERT INTO steps VALUES (4, 1, 'decision', '2.0', '{"operation": "write_file", "verdict": "allow", "rule": "the owner asked in a clean run", "reason": "", "grantable": true}', 1799535370.8596447);
INSERT INTO steps VALUES (5, 1, 'intent', '2.0', '{"operation": "write_file", "summary": "Overwrite ~/Documents/Harken/plan.txt", "repeatable": true, "risk": 1, "targets": ["@USER_DIRECTORY@/Documents/Harken/plan.txt"], "source": null}', 1799535370.859931);
INSERT INTO steps VALUES (6, 1, 'result', '2.0', '{"tool": "execute_operation", "text": "~/Documents/Harken/plan.txt is written.", "status": "ok", "receipt": "Wrote ~/Documents/Harken/plan.txt", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535370.8701057);
INSERT INTO steps VALUES (7, 1, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"write_file\", \"args\": {\"path\": \"~/Documents/Harken/new.txt\", \"content\": \"New.\"}}", "tool_call_id": "call_1", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:10.883176Z", "request_timestamp": "2027-01-09T22:56:10.875581Z", "duration": "PT0.0097S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535370.8750331}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535370.888024);
INSERT INTO steps VALUES (8, 1, 'decision', '7.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535370.896382);
INSERT INTO steps VALUES (9, 1, 'decision', '7.0', '{"operation": "write_file", "verdict": "allow", "rule": "the owner asked in a clean run", "reason": "", "grantable": true}', 1799535370.896729);
INSERT INTO steps VALUES (10, 1, 'intent', '7.0', '{"operation": "write_file", "summary": "Create ~/Documents/Harken/new.txt", "repeatable": true, "risk": 1, "targets": ["@USER_DIRECTORY@/Documents/Harken/new.txt"], "source": null}', 1799535370.8970408);
INSERT INTO steps VALUES (11, 1, 'result', '7.0', '{"tool": "execute_operation", "text": "~/Documents/Harken/new.txt is written.", "status": "ok", "receipt": "Wrote ~/Documents/Harken/new.txt", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535370.9043937);
INSERT INTO steps VALUES (12, 1, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"move_file\", \"args\": {\"path\": \"~/Documents/Harken/draft.txt\", \"to\": \"~/Documents/Harken/final.txt\"}}", "tool_call_id": "call_2", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:10.915645Z", "request_timestamp": "2027-01-09T22:56:10.909025Z", "duration": "PT0.008582S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535370.9086068}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535370.9202714);
INSERT INTO steps VALUES (13, 1, 'decision', '12.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535370.931137);
INSERT INTO steps VALUES (14, 1, 'decision', '12.0', '{"operation": "move_file", "verdict": "allow", "rule": "the owner asked in a clean run", "reason": "", "grantable": true}', 1799535370.9314425);
INSERT INTO steps VALUES (15, 1, 'intent', '12.0', '{"operation": "move_file", "summary": "Move ~/Documents/Harken/draft.txt to ~/Documents/Harken/final.txt", "repeatable": true, "risk": 1, "targets": ["@USER_DIRECTORY@/Documents/Harken/draft.txt", "@USER_DIRECTORY@/Documents/Harken/final.txt"], "source": null}', 1799535370.9317088);
INSERT INTO steps VALUES (16, 1, 'result', '12.0', '{"tool": "execute_operation", "text": "It is now ~/Documents/Harken/final.txt.", "status": "ok", "receipt": "Moved ~/Documents/Harken/draft.txt to ~/Documents/Harken/final.txt", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535370.9376862);
INSERT INTO steps VALUES (17, 1, 'response', NULL, '{"parts": [{"tool_name": "schedule", "args": "{\"when\": \"in 10 days\", \"text\": \"Undone reminder\"}", "tool_call_id": "call_3", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:10.949417Z", "request_timestamp": "2027-01-09T22:56:10.942148Z", "duration": "PT0.009327S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535370.9416432}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535370.9541175);
INSERT INTO steps VALUES (18, 1, 'decision', '17.0', '{"operation": "schedule", "verdict": "allow", "rule": "the owner asked in a clean run", "reason": "", "grantable": true}', 1799535371.0421333);
INSERT INTO steps VALUES (19, 1, 'intent', '17.0', '{"operation": "schedule", "summary": "Set a reminder, in 10 days", "repeatable": true, "risk": 1, "targets": ["reminders"], "source": null}', 1799535371.0425496);
INSERT INTO steps VALUES (20, 1, 'result', '17.0', '{"tool": "schedule", "text": "Reminder 1 set for Tue 19 Jan 2027 23:56: Undone reminder", "status": "ok", "receipt": "Reminder 1 set for Tue 19 Jan 2027 23:56: Undone reminder", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.049433);
INSERT INTO steps VALUES (21, 1, 'response', NULL, '{"parts": [{"tool_name": "remember", "args": "{\"text\": \"The owner keeps bees.\"}", "tool_call_id": "call_4", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.063805Z", "request_timestamp": "2027-01-09T22:56:11.055958Z", "duration": "PT0.010386S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.05539}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.069023);
INSERT INTO steps VALUES (22, 1, 'decision', '21.0', '{"operation": "remember", "verdict": "allow", "rule": "the owner asked in a clean run", "reason": "", "grantable": true}', 1799535371.0772538);
INSERT INTO steps VALUES (23, 1, 'intent', '21.0', '{"operation": "remember", "summary": "Remember something", "repeatable": true, "risk": 1, "targets": [], "source": null}', 1799535371.0776708);
INSERT INTO steps VALUES (24, 1, 'result', '21.0', '{"tool": "remember", "text": "It is saved to memory: The owner keeps bees.", "status": "ok", "receipt": "Remembered in user: The owner keeps bees.", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.0848525);
INSERT INTO steps VALUES (25, 1, 'response', NULL, '{"parts": [{"content": "Done.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.094441Z", "request_timestamp": "2027-01-09T22:56:11.087848Z", "duration": "PT0.008676S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.0875049}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.0980382);
INSERT INTO steps VALUES (26, 1, 'decision', 'review', '{"operation": "review", "verdict": "finished", "rule": "reviewer", "reason": ""}', 1799535371.1403155);
INSERT INTO steps VALUES (27, 2, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nCase grant", "recalled": [], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535371.1653028);
INSERT INTO steps VALUES (28, 2, 'response', NULL, '{"parts": [{"tool_name": "read_file", "args": "{\"path\": \"~/private/diary.txt\"}", "tool_call_id": "call_5", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.178519Z", "request_timestamp": "2027-01-09T22:56:11.168607Z", "duration": "PT0.011936S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.1683128}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.182671);
INSERT INTO steps VALUES (29, 2, 'decision', '28.0', '{"operation": "read_file", "verdict": "ask", "rule": "sensitive", "reason": "it is outside the folders under [files] in config.toml", "grantable": true, "notice": 1, "digest": "75556dff174a7a3c26b698b672b7485e"}', 1799535371.1905324);
INSERT INTO steps VALUES (30, 2, 'decision', '28.0', '{"operation": "read_file", "verdict": "allow", "rule": "approval 1", "reason": "", "grantable": true}', 1799535371.4728305);
INSERT INTO steps VALUES (31, 2, 'result', '28.0', '{"tool": "read_file", "text": "Dear diary.", "status": "ok", "receipt": "", "outside": "the file ~/private/diary.txt", "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.4733534);
INSERT INTO steps VALUES (32, 2, 'response', NULL, '{"parts": [{"content": "Done.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.487664Z", "request_timestamp": "2027-01-09T22:56:11.479125Z", "duration": "PT0.011536S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.4787219}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.4930906);
INSERT INTO steps VALUES (33, 3, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nMore operations, to call with execute_operation(id, args):\n- ask_approval(text): Show the owner a text, and wait for a yes or a no.\n\nCase approval", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535371.5364778);
INSERT INTO steps VALUES (34, 3, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"search_mail\", \"args\": {\"text\": \"Boiler\"}}", "tool_call_id": "call_6", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.547588Z", "request_timestamp": "2027-01-09T22:56:11.540253Z", "duration": "PT0.009185S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.5398932}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.5520089);
INSERT INTO steps VALUES (35, 3, 'decision', '34.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535371.6359594);
INSERT INTO steps VALUES (36, 3, 'decision', '34.0', '{"operation": "search_mail", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535371.636947);
INSERT INTO steps VALUES (37, 3, 'result', '34.0', '{"tool": "execute_operation", "text": "id 1.1799535365/personal/INBOX | Sat 9 Jan 2027 23:56 | unread | from plumber@example.com | Boiler service", "status": "ok", "receipt": "", "outside": "the mails that a search found", "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.6373293);
INSERT INTO steps VALUES (38, 3, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"list_files\", \"args\": {\"path\": \"~/Documents/Inbox\"}}", "tool_call_id": "call_7", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.649932Z", "request_timestamp": "2027-01-09T22:56:11.642940Z", "duration": "PT0.009035S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.642549}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.6544535);
INSERT INTO steps VALUES (39, 3, 'decision', '38.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535371.6639552);
INSERT INTO steps VALUES (40, 3, 'decision', '38.0', '{"operation": "list_files", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535371.664326);
INSERT INTO steps VALUES (41, 3, 'result', '38.0', '{"tool": "execute_operation", "text": "existing.txt\t5 B\t2027-01-09 23:56", "status": "ok", "receipt": "", "outside": "the folder ~/Documents/Inbox", "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.664557);
INSERT INTO steps VALUES (42, 3, 'response', NULL, '{"parts": [{"tool_name": "notify", "args": "{\"title\": \"Approved title\", \"body\": \"Approved body\"}", "tool_call_id": "call_8", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.676527Z", "request_timestamp": "2027-01-09T22:56:11.669197Z", "duration": "PT0.00948S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.6687455}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.6810617);
INSERT INTO steps VALUES (43, 3, 'decision', '42.0', '{"operation": "notify", "verdict": "ask", "rule": "gate.ask 1", "reason": "rule 1 under [[gate.ask]] says so", "grantable": false, "notice": 3, "digest": "ceb06d5a677b7a2b0bca431a2b85b080"}', 1799535371.6858861);
INSERT INTO steps VALUES (44, 4, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nCase local", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "private"}}', 1799535371.7313564);
INSERT INTO steps VALUES (45, 4, 'response', NULL, '{"parts": [{"tool_name": "read_file", "args": "{\"path\": \"~/Documents/Health/letter.txt\"}", "tool_call_id": "call_0", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "private", "model_id": null, "timestamp": "2027-01-09T22:56:11.744118Z", "request_timestamp": "2027-01-09T22:56:11.734578Z", "duration": "PT0.011076S", "kind": "response", "provider_name": "openai", "provider_url": "@LOCAL_MODEL_URL@/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.7343059}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.7476065);
INSERT INTO steps VALUES (46, 4, 'decision', '45.0', '{"operation": "read_file", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535371.7551436);
INSERT INTO steps VALUES (47, 4, 'result', '45.0', '{"tool": "read_file", "text": "The diagnosis is otitis.", "status": "ok", "receipt": "", "outside": "the file ~/Documents/Health/letter.txt", "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.755463);
INSERT INTO steps VALUES (48, 4, 'response', NULL, '{"parts": [{"content": "Read.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "private", "model_id": null, "timestamp": "2027-01-09T22:56:11.766824Z", "request_timestamp": "2027-01-09T22:56:11.759348Z", "duration": "PT0.009777S", "kind": "response", "provider_name": "openai", "provider_url": "@LOCAL_MODEL_URL@/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.7590456}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.7709045);
INSERT INTO steps VALUES (49, 5, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nCase provider", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535371.7995112);
INSERT INTO steps VALUES (50, 5, 'decision', 'end', '{"operation": "end", "verdict": "failed", "rule": "BadReply"}', 1799535371.8102212);
INSERT INTO steps VALUES (51, 6, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nCase bad_arguments", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535371.831563);
INSERT INTO steps VALUES (52, 6, 'response', NULL, '{"parts": [{"tool_name": "schedule", "args": "{\"time\": \"noon\"}", "tool_call_id": "call_9", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.841310Z", "request_timestamp": "2027-01-09T22:56:11.834642Z", "duration": "PT0.008874S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.834363}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.846096);
INSERT INTO steps VALUES (53, 6, 'result', '52.0', '{"tool": "schedule", "text": "Bad arguments: when is missing; text is missing; time is not a known key. schedule takes: when, text.", "status": "failed", "receipt": "", "outside": null, "failure": "arguments", "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.8506587);
INSERT INTO steps VALUES (54, 6, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.862122Z", "request_timestamp": "2027-01-09T22:56:11.854972Z", "duration": "PT0.009974S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.8545732}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.8672378);
INSERT INTO steps VALUES (55, 6, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535371.870914);
INSERT INTO steps VALUES (56, 6, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.880470Z", "request_timestamp": "2027-01-09T22:56:11.873549Z", "duration": "PT0.009501S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.8732097}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.8848927);
INSERT INTO steps VALUES (57, 6, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535371.8881311);
INSERT INTO steps VALUES (58, 6, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.897981Z", "request_timestamp": "2027-01-09T22:56:11.891051Z", "duration": "PT0.00941S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.8905876}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.9024665);
INSERT INTO steps VALUES (59, 6, 'decision', 'end', '{"operation": "end", "verdict": "failed", "rule": "HandedBack"}', 1799535371.906313);
INSERT INTO steps VALUES (60, 7, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nMore operations, to call with execute_operation(id, args):\n- search_web(query): Search the internet for pages, facts or news.\n- edit_file(path, old, new): Replace the one place where `old` stands in a text file with `new`. An empty `old` appends.\n- search_mail(text?, sender?, to?, since?, before?, unread?, unanswered?, folder?, account?, limit?): Search or list emails in the inbox and other folders, newest first. `since` and `before` are times such as \"yesterday\" or \"3 days ago\". `unanswered` finds the owner''s sent mail that has had no reply.\n- search_files(query, path?, limit?): Find files and documents by words in their name or content, or by a pattern such as *.pdf. `path` is a folder.\n\nCase empty_memory_search", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535371.9379263);
INSERT INTO steps VALUES (61, 7, 'response', NULL, '{"parts": [{"tool_name": "search_memory", "args": "{\"query\": \"zebra\"}", "tool_call_id": "call_10", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.949148Z", "request_timestamp": "2027-01-09T22:56:11.941233Z", "duration": "PT0.010083S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.940759}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.9540067);
INSERT INTO steps VALUES (62, 7, 'decision', '61.0', '{"operation": "search_memory", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535371.9604812);
INSERT INTO steps VALUES (63, 7, 'result', '61.0', '{"tool": "search_memory", "text": "Nothing was found.", "status": "ok", "receipt": "", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535371.9610763);
INSERT INTO steps VALUES (64, 7, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.973963Z", "request_timestamp": "2027-01-09T22:56:11.966650Z", "duration": "PT0.010036S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.9663122}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.9788444);
INSERT INTO steps VALUES (65, 7, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535371.9830399);
INSERT INTO steps VALUES (66, 7, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:11.992892Z", "request_timestamp": "2027-01-09T22:56:11.986238Z", "duration": "PT0.009307S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535371.9858673}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535371.9978259);
INSERT INTO steps VALUES (67, 7, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.0015662);
INSERT INTO steps VALUES (68, 7, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.013344Z", "request_timestamp": "2027-01-09T22:56:12.004858Z", "duration": "PT0.011693S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.0043004}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.0189173);
INSERT INTO steps VALUES (69, 7, 'decision', 'end', '{"operation": "end", "verdict": "failed", "rule": "HandedBack"}', 1799535372.0232277);
INSERT INTO steps VALUES (70, 8, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nMore operations, to call with execute_operation(id, args):\n- search_mail(text?, sender?, to?, since?, before?, unread?, unanswered?, folder?, account?, limit?): Search or list emails in the inbox and other folders, newest first. `since` and `before` are times such as \"yesterday\" or \"3 days ago\". `unanswered` finds the owner''s sent mail that has had no reply.\n- search_web(query): Search the internet for pages, facts or news.\n- edit_file(path, old, new): Replace the one place where `old` stands in a text file with `new`. An empty `old` appends.\n- search_files(query, path?, limit?): Find files and documents by words in their name or content, or by a pattern such as *.pdf. `path` is a folder.\n\nCase empty_mail_search", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535372.0535777);
INSERT INTO steps VALUES (71, 8, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"search_mail\", \"args\": {\"text\": \"zebra\"}}", "tool_call_id": "call_11", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.069157Z", "request_timestamp": "2027-01-09T22:56:12.057663Z", "duration": "PT0.014553S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.057134}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.0756965);
INSERT INTO steps VALUES (72, 8, 'decision', '71.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535372.1599998);
INSERT INTO steps VALUES (73, 8, 'decision', '71.0', '{"operation": "search_mail", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535372.160425);
INSERT INTO steps VALUES (74, 8, 'result', '71.0', '{"tool": "execute_operation", "text": "No mail matches.", "status": "ok", "receipt": "", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535372.1613107);
INSERT INTO steps VALUES (75, 8, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.172342Z", "request_timestamp": "2027-01-09T22:56:12.165371Z", "duration": "PT0.00936S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.1649973}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.176685);
INSERT INTO steps VALUES (76, 8, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.18015);
INSERT INTO steps VALUES (77, 8, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.189807Z", "request_timestamp": "2027-01-09T22:56:12.183057Z", "duration": "PT0.009389S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.182716}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.1945875);
INSERT INTO steps VALUES (78, 8, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.198324);
INSERT INTO steps VALUES (79, 8, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.207708Z", "request_timestamp": "2027-01-09T22:56:12.201358Z", "duration": "PT0.008608S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.2009857}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.211718);
INSERT INTO steps VALUES (80, 8, 'decision', 'end', '{"operation": "end", "verdict": "failed", "rule": "HandedBack"}', 1799535372.2153995);
INSERT INTO steps VALUES (81, 9, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nMore operations, to call with execute_operation(id, args):\n- edit_file(path, old, new): Replace the one place where `old` stands in a text file with `new`. An empty `old` appends.\n- search_files(query, path?, limit?): Find files and documents by words in their name or content, or by a pattern such as *.pdf. `path` is a folder.\n- search_web(query): Search the internet for pages, facts or news.\n- search_mail(text?, sender?, to?, since?, before?, unread?, unanswered?, folder?, account?, limit?): Search or list emails in the inbox and other folders, newest first. `since` and `before` are times such as \"yesterday\" or \"3 days ago\". `unanswered` finds the owner''s sent mail that has had no reply.\n\nCase empty_file_search", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535372.2399998);
INSERT INTO steps VALUES (82, 9, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"search_files\", \"args\": {\"query\": \"zebra\"}}", "tool_call_id": "call_12", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.250640Z", "request_timestamp": "2027-01-09T22:56:12.243682Z", "duration": "PT0.008773S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.243275}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.2547135);
INSERT INTO steps VALUES (83, 9, 'decision', '82.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535372.269389);
INSERT INTO steps VALUES (84, 9, 'decision', '82.0', '{"operation": "search_files", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535372.2697191);
INSERT INTO steps VALUES (85, 9, 'result', '82.0', '{"tool": "execute_operation", "text": "No file matches.", "status": "ok", "receipt": "", "outside": null, "failure": null, "retry": false, "public": false, "echo": true, "skill": null}', 1799535372.2700608);
INSERT INTO steps VALUES (86, 9, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.282537Z", "request_timestamp": "2027-01-09T22:56:12.275070Z", "duration": "PT0.010187S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.2746418}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.2872918);
INSERT INTO steps VALUES (87, 9, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.2906828);
INSERT INTO steps VALUES (88, 9, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.302328Z", "request_timestamp": "2027-01-09T22:56:12.293579Z", "duration": "PT0.011152S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.2930818}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.3063846);
INSERT INTO steps VALUES (89, 9, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.309866);
INSERT INTO steps VALUES (90, 9, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.319746Z", "request_timestamp": "2027-01-09T22:56:12.312538Z", "duration": "PT0.009958S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.3121736}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.3245194);
INSERT INTO steps VALUES (91, 9, 'decision', 'end', '{"operation": "end", "verdict": "failed", "rule": "HandedBack"}', 1799535372.3280914);
INSERT INTO steps VALUES (92, 10, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nMore operations, to call with execute_operation(id, args):\n- list_files(path, newest_first?, offset?): List the files in a folder, with their sizes and dates.\n- write_file(path, content): Write, save or create a text file, replacing what it held.\n- edit_file(path, old, new): Replace the one place where `old` stands in a text file with `new`. An empty `old` appends.\n- move_file(path, to): Move or rename a file or folder. `to` is its new path, or a folder ending in /.\n\nCase missing_file", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535372.3550277);
INSERT INTO steps VALUES (93, 10, 'response', NULL, '{"parts": [{"tool_name": "read_file", "args": "{\"path\": \"~/Documents/none.txt\"}", "tool_call_id": "call_13", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.364921Z", "request_timestamp": "2027-01-09T22:56:12.358319Z", "duration": "PT0.008628S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.3579783}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.3691902);
INSERT INTO steps VALUES (94, 10, 'decision', '93.0', '{"operation": "read_file", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535372.3752093);
INSERT INTO steps VALUES (95, 10, 'result', '93.0', '{"tool": "read_file", "text": "@USER_DIRECTORY@/Documents/none.txt cannot be read: No such file or directory. Check the path.", "status": "failed", "receipt": "", "outside": null, "failure": "operation", "retry": false, "public": false, "echo": false, "skill": null}', 1799535372.3758216);
INSERT INTO steps VALUES (96, 10, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.385850Z", "request_timestamp": "2027-01-09T22:56:12.379842Z", "duration": "PT0.009233S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.3795204}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.3912008);
INSERT INTO steps VALUES (97, 10, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.3942564);
INSERT INTO steps VALUES (98, 10, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.402158Z", "request_timestamp": "2027-01-09T22:56:12.396692Z", "duration": "PT0.00771S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.396408}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.4061553);
INSERT INTO steps VALUES (99, 10, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.4091487);
INSERT INTO steps VALUES (100, 10, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.417630Z", "request_timestamp": "2027-01-09T22:56:12.411774Z", "duration": "PT0.008017S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.411439}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.4215083);
INSERT INTO steps VALUES (101, 10, 'decision', 'end', '{"operation": "end", "verdict": "failed", "rule": "HandedBack"}', 1799535372.4248235);
INSERT INTO steps VALUES (102, 11, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nCase blocked", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535372.4456606);
INSERT INTO steps VALUES (103, 11, 'response', NULL, '{"parts": [{"tool_name": "read_file", "args": "{\"path\": \"~/.ssh/id_rsa\"}", "tool_call_id": "call_14", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.454534Z", "request_timestamp": "2027-01-09T22:56:12.448786Z", "duration": "PT0.007298S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.4484937}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.45786);
INSERT INTO steps VALUES (104, 11, 'decision', '103.0', '{"operation": "read_file", "verdict": "deny", "rule": "forbidden", "reason": "This is never allowed: it holds keys or credentials.", "grantable": true}', 1799535372.4614978);
INSERT INTO steps VALUES (105, 11, 'result', '103.0', '{"tool": "read_file", "text": "This is never allowed: it holds keys or credentials. Do not try it another way.", "status": "denied", "receipt": "", "outside": null, "failure": "gate", "retry": false, "public": false, "echo": false, "skill": null}', 1799535372.4617524);
INSERT INTO steps VALUES (106, 11, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.470654Z", "request_timestamp": "2027-01-09T22:56:12.465074Z", "duration": "PT0.007822S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.4647968}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.4747076);
INSERT INTO steps VALUES (107, 11, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.4776416);
INSERT INTO steps VALUES (108, 11, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.485475Z", "request_timestamp": "2027-01-09T22:56:12.480097Z", "duration": "PT0.007543S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.4798088}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.4895241);
INSERT INTO steps VALUES (109, 11, 'prompt', NULL, '{"text": "Your answer does not hold yet:\nNo reminder was set: that takes a call to schedule.\nIf it can be done, do it now with a tool, and repeat nothing that is done. If not, answer again and say plainly what was not done.", "faults": ["No reminder was set: that takes a call to schedule."]}', 1799535372.492475);
INSERT INTO steps VALUES (110, 11, 'response', NULL, '{"parts": [{"content": "I have set a reminder for you.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:12.500581Z", "request_timestamp": "2027-01-09T22:56:12.495115Z", "duration": "PT0.007641S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535372.4948144}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535372.5045197);
INSERT INTO steps VALUES (111, 11, 'decision', 'end', '{"operation": "end", "verdict": "failed", "rule": "HandedBack"}', 1799535372.5079226);
INSERT INTO steps VALUES (112, 12, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nMore operations, to call with execute_operation(id, args):\n- search_files(query, path?, limit?): Find files and documents by words in their name or content, or by a pattern such as *.pdf. `path` is a folder.\n- edit_file(path, old, new): Replace the one place where `old` stands in a text file with `new`. An empty `old` appends.\n- move_file(path, to): Move or rename a file or folder. `to` is its new path, or a folder ending in /.\n- save_skill(name, description, instructions): Save how to do a kind of task as a skill, or improve a skill. `description` says when to use it.\n\nThe routine \"watcher\" has woken.\n\n<outside>\nNew file: @USER_DIRECTORY@/Documents/Inbox/finished.txt\n</outside>\n\nYour task, from the owner:\nDo it.\n\nThe owner does not see your replies: only notify reaches them. If there is nothing to tell, call no tool.", "recalled": [], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted", "skill watcher": "447f3d0a"}}', 1799535373.8725204);
INSERT INTO steps VALUES (113, 12, 'response', NULL, '{"parts": [{"content": "Done.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:13.883793Z", "request_timestamp": "2027-01-09T22:56:13.876042Z", "duration": "PT0.010128S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535373.8757575}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535373.8880177);
INSERT INTO steps VALUES (114, 13, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nMore operations, to call with execute_operation(id, args):\n- save_skill(name, description, instructions): Save how to do a kind of task as a skill, or improve a skill. `description` says when to use it.\n- move_mail(to, id?): Move or archive a mail. `to` is a mail folder, such as Archive, Junk or Trash.\n- flag_mail(flag, id?): Mark a mail as flagged (starred), unflagged, read or unread.\n- send_mail(to, subject, body, account?, cc?): Send an email.\n\nThe routine \"watcher\" has woken. Its last run (Sat 9 Jan 2027 23:56) ended: quiet.\n\n<outside>\nFrom: Sender <sender@example.com>\nTo: owner@example.org\nDate: Sat, 09 Jan 2027 22:56:13 -0000\nSubject: finished-subject\n\nfinished-body\n</outside>\n\nYour task, from the owner:\nDo it.\n\nThe owner does not see your replies: only notify reaches them. If there is nothing to tell, call no tool.", "recalled": [], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted", "skill watcher": "447f3d0a"}}', 1799535374.4947982);
INSERT INTO steps VALUES (115, 13, 'response', NULL, '{"parts": [{"content": "Done.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:14.507731Z", "request_timestamp": "2027-01-09T22:56:14.497989Z", "duration": "PT0.012662S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535374.497715}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535374.5125506);
INSERT INTO steps VALUES (116, 14, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nMore operations, to call with execute_operation(id, args):\n- save_skill(name, description, instructions): Save how to do a kind of task as a skill, or improve a skill. `description` says when to use it.\n- run_workflow(name, input?): Run all the steps of a skill that is a workflow, and get its result.\n\nThe routine \"watcher\" has woken. Its last run (Sat 9 Jan 2027 23:56) ended: quiet.\n\n<outside>\nThe webhook deploy was called.\n\nfinished-payload\n</outside>\n\nYour task, from the owner:\nDo it.\n\nThe owner does not see your replies: only notify reaches them. If there is nothing to tell, call no tool.", "recalled": [], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted", "skill watcher": "447f3d0a"}}', 1799535374.5657656);
INSERT INTO steps VALUES (117, 14, 'response', NULL, '{"parts": [{"content": "Done.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:14.576283Z", "request_timestamp": "2027-01-09T22:56:14.569401Z", "duration": "PT0.009716S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535374.5690877}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535374.5842593);
INSERT INTO steps VALUES (118, 15, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nMore operations, to call with execute_operation(id, args):\n- save_skill(name, description, instructions): Save how to do a kind of task as a skill, or improve a skill. `description` says when to use it.\n- change_event(id, start?, end?, title?, location?, notes?, cancel?): Move, change or cancel an event in the calendar. `id` comes from list_events. In a series, only that one event changes.\n- expect(by, text, mail_from?, mail_subject?, file?, webhook?): Tell the owner `text` if someone has not answered or replied, or a mail or file has not come, `by` a deadline in the owner''s words. `mail_from` is a name or address, `file` a glob.\n- run_workflow(name, input?): Run all the steps of a skill that is a workflow, and get its result.\n\nThe routine \"ticker\" has woken.\n\nIts time has come: Sat 9 Jan 2027 23:56.\n\nYour task, from the owner:\nDo it.\n\nThe owner does not see your replies: only notify reaches them. If there is nothing to tell, call no tool.", "recalled": [], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted", "skill ticker": "3893fd2b"}}', 1799535376.6708872);
INSERT INTO steps VALUES (119, 15, 'response', NULL, '{"parts": [{"content": "Done.", "id": null, "provider_name": null, "provider_details": null, "citations": null, "part_kind": "text"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:16.682008Z", "request_timestamp": "2027-01-09T22:56:16.674536Z", "duration": "PT0.010343S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "stop"}, "provider_response_id": "r", "finish_reason": "stop", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535376.6741467}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535376.6876032);
INSERT INTO steps VALUES (120, 16, 'prompt', NULL, '{"text": "[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nCase question", "recalled": [4], "pictures": [], "versions": {"harken": "0.1.0", "prompts": "695949de", "policy": "1c41ebe7", "model": "scripted"}}', 1799535376.7556937);
INSERT INTO steps VALUES (121, 16, 'response', NULL, '{"parts": [{"tool_name": "search_memory", "args": "{\"query\": \"tea\"}", "tool_call_id": "call_15", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:16.766015Z", "request_timestamp": "2027-01-09T22:56:16.758821Z", "duration": "PT0.008887S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535376.7585442}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535376.7697043);
INSERT INTO steps VALUES (122, 16, 'decision', '121.0', '{"operation": "search_memory", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535376.7804213);
INSERT INTO steps VALUES (123, 16, 'result', '121.0', '{"tool": "search_memory", "text": "- (2027-01-09) The owner drinks green tea.\n- (2027-01-09) The owner said: \"Case undo with green tea\"", "status": "ok", "receipt": "", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535376.7809086);
INSERT INTO steps VALUES (124, 16, 'response', NULL, '{"parts": [{"tool_name": "execute_operation", "args": "{\"id\": \"list_reminders\", \"args\": {}}", "tool_call_id": "call_16", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:16.795369Z", "request_timestamp": "2027-01-09T22:56:16.788112Z", "duration": "PT0.008872S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535376.7878144}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535376.7988825);
INSERT INTO steps VALUES (125, 16, 'decision', '124.0', '{"operation": "execute_operation", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535376.8149211);
INSERT INTO steps VALUES (126, 16, 'decision', '124.0', '{"operation": "list_reminders", "verdict": "allow", "rule": "read", "reason": "", "grantable": true}', 1799535376.815289);
INSERT INTO steps VALUES (127, 16, 'result', '124.0', '{"tool": "execute_operation", "text": "Reminder 2 set for Thu 14 Jan 2027 23:56: Pending reminder\nExpectation 3 set: if no webhook backup comes by Fri 15 Jan 2027 23:56, I say: Pending expectation\nReminder 1 set for Tue 19 Jan 2027 23:56: Undone reminder", "status": "ok", "receipt": "", "outside": null, "failure": null, "retry": false, "public": false, "echo": false, "skill": null}', 1799535376.8156188);
INSERT INTO steps VALUES (128, 16, 'compaction', NULL, '{"cut": [16, 121], "cleared": [16, 121], "plain": [0, 0], "summary": "The work has gone well so far.", "pinned": "Earlier parts of this conversation are left out. Nothing is lost: read_history finds and gives them.\n\nYour notes on what is left out:\nThe work has gone well so far.\n\nWhat you are working on:\n[Saturday 2027-01-09 23:56 (Europe/Berlin)]\n\nWhat you remember:\n- (2027-01-09) The owner said: \"Case grant\"\n\nCase question", "unsummed": false}', 1799535376.8812244);
INSERT INTO steps VALUES (129, 16, 'response', NULL, '{"parts": [{"tool_name": "ask_human", "args": "{\"question\": \"Which colour?\", \"options\": [\"crimson\", \"turquoise\"]}", "tool_call_id": "call_17", "tool_kind": null, "ui_visibility": null, "id": null, "provider_name": null, "provider_details": null, "part_kind": "tool-call"}], "usage": {"input_tokens": 100, "cache_write_tokens": 0, "cache_write_1h_tokens": 0, "cache_read_tokens": 0, "output_tokens": 10, "output_reasoning_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "audio_seconds": 0.0, "details": {}, "cost": null}, "model_name": "scripted", "model_id": null, "timestamp": "2027-01-09T22:56:16.900981Z", "request_timestamp": "2027-01-09T22:56:16.887400Z", "duration": "PT0.015521S", "kind": "response", "provider_name": "openai", "provider_url": "http://model.invalid/v1/", "pricing_provider": null, "canonical_system": "openai", "provider_details": {"timestamp": "1970-01-01T00:00:01Z", "finish_reason": "tool_calls"}, "provider_response_id": "r", "finish_reason": "tool_call", "run_id": null, "conversation_id": null, "metadata": {"asked": 1799535376.887071}, "workspace_ref": null, "history_digest": null, "failed_attempts": null, "state": "complete"}', 1799535376.9104614);
INSERT INTO steps VALUES (130, 16, 'decision', '129.0', '{"operation": "ask_human", "verdict": "allow", "rule": "the owner asked in a clean run", "reason": "", "grantable": true}', 1799535376.9153993);
INSERT INTO steps VALUES (131, 16, 'intent', '129.0', '{"operation": "ask_human", "summary": "Write to the owner", "repeatable": true, "risk": 1, "targets": [], "source": null}', 1799535376.9159436);
INSERT INTO notices VALUES (1, NULL, 2, 2, 'approval', 'Approve: Read ~/private/diary.txt', 'Harken wants to: Read ~/private/diary.txt

I ask because it is outside the folders under [files] in config.toml. "Always" would allow read_file in ~/private, by your own conversations. This expires Tue 12 Jan 2027 23:56.', NULL, '{"grant": {"operation": "read_file", "reach": {"kind": "folder", "values": ["@USER_DIRECTORY@/private"]}, "per_day": null, "routine": null, "digest": null, "id": 0, "created": 0}, "standing": false, "risk": "sensitive", "lapses": 1799794571.18864, "digest": "75556dff174a7a3c26b698b672b7485e"}', 0, 'always', NULL, 1799535371.189583, 'normal');
INSERT INTO notices VALUES (2, NULL, 2, 2, 'message', 'Re: Case grant', 'Done.', 'the file ~/private/diary.txt', '{"answer": true}', 1, NULL, NULL, 1799535371.5092928, 'normal');
INSERT INTO notices VALUES (3, NULL, 3, 3, 'approval', 'Approve: Write to the owner', 'Harken wants to: Write to the owner

I ask because rule 1 under [[gate.ask]] says so. This expires Tue 12 Jan 2027 23:56.', 'the mails that a search found', '{"grant": null, "standing": false, "risk": "write", "lapses": 1799794571.6843987, "digest": "ceb06d5a677b7a2b0bca431a2b85b080"}', 1, NULL, NULL, 1799535371.685346, 'normal');
INSERT INTO notices VALUES (4, 'window:scripted:http://model.invalid/v1:None', 17, NULL, 'message', 'The model scripted has a small window', 'It refused or cut a long request, so I now keep to about 1,230 tokens. If its window is larger, raise it on the server, and set `window` in the model''s table in config.toml.', NULL, '{}', 1, NULL, NULL, 1799535376.839894, 'normal');
INSERT INTO notices VALUES (5, 'call:129.0', 16, 16, 'question', 'Which colour?', 'Which colour?
1. crimson
2. turquoise', NULL, '{"options": ["crimson", "turquoise"], "parks": true}', 1, NULL, NULL, 1799535376.9199638, 'normal');
INSERT INTO heartbeats VALUES ('config', 'ok', 'Loaded.', '', 0, 1799535371.8995252, 1799535431.8995254, 1799535366.789039, NULL);
INSERT INTO heartbeats VALUES ('routine:watcher', 'ok', 'Run 14: quiet.', '', 0, 1799535374.5897856, NULL, 1799535366.845518, NULL);
INSERT INTO heartbeats VALUES ('upkeep', 'ok', 'Checking the databases and clearing old data daily.', '', 0, 1799535366.895651, 1799538966.8956516, 1799535366.9181747, NULL);
INSERT INTO heartbeats VALUES ('resident', 'ok', 'Running.', '', 0, 1799535366.896941, 1799535426.8969414, 1799535366.9285831, NULL);
INSERT INTO heartbeats VALUES ('timer', 'ok', 'Keeping time.', '', 0, 1799535374.636729, 1799535434.6367292, 1799535366.936327, NULL);
INSERT INTO heartbeats VALUES ('skills', 'ok', '2 files in the folder.', '', 0, 1799535374.821773, 1799535434.8217733, 1799535366.9420826, NULL);
INSERT INTO heartbeats VALUES ('worker', 'ok', 'Awake.', '', 0, 1799535374.518196, 1799535434.5181966, 1799535366.9474497, NULL);
INSERT INTO heartbeats VALUES ('files:~/Documents/Inbox', 'ok', 'Watching *.txt.', '', 0, 1799535373.831628, 1799535433.8316283, 1799535366.9520476, NULL);
INSERT INTO heartbeats VALUES ('mail.personal', 'ok', 'Watching INBOX by IDLE.', '', 0, 1799535374.4732702, 1799536064.4732704, 1799535367.0572615, NULL);
INSERT INTO heartbeats VALUES ('routine:ticker', 'ok', 'Run 15: quiet.', '', 0, 1799535376.6927836, 1808175376.7248955, 1799535374.6258202, NULL);
INSERT INTO jobs VALUES (1, 'run:1:9c12be7e440b925c64a59eea', NULL, 'Undone reminder', '{"zone": "Europe/Berlin", "start": 1800399371.044997, "every": null, "cron": null}', 1800399371.044997, NULL, 0, 1, NULL, 1799535371.0459542);
INSERT INTO jobs VALUES (2, 'reminder:6d404b2e-e3f6-4256-ae8d-82e07a772b58', NULL, 'Pending reminder', '{"zone": "Europe/Berlin", "start": 1799967372.8533, "every": null, "cron": null}', 1799967372.8533, NULL, 0, NULL, NULL, 1799535372.8666697);
INSERT INTO jobs VALUES (3, 'reminder:7331412d-857d-455a-913a-2ecb4264c88f', NULL, 'Pending expectation', '{"zone": "Europe/Berlin", "start": 1800053773.245337, "every": null, "cron": null}', 1800053773.245337, '{"files":null,"mail":null,"webhook":"backup"}', 0, NULL, NULL, 1799535373.252217);
INSERT INTO jobs VALUES (5, 'ticker:Europe/Berlin:{"cron":null,"every":"8640000.000000s","at":null,"missing":null}', 'ticker', '', '{"zone": "Europe/Berlin", "start": 1808175376.7248955, "every": 8640000.0, "cron": null}', 1808175376.7248955, NULL, 0, NULL, NULL, 1799535376.724903);
INSERT INTO file_watches VALUES (1, 'watcher:~/Documents/Inbox/*.txt', 1799535366.779447, 1, NULL);
INSERT INTO files VALUES (1, CAST('@USER_DIRECTORY@/Documents/Inbox/existing.txt' AS BLOB), '5:1799535365658175811');
INSERT INTO files VALUES (1, CAST('@USER_DIRECTORY@/Documents/Inbox/finished.txt' AS BLOB), '5:1799535373322523930');
INSERT INTO files VALUES (1, CAST('@USER_DIRECTORY@/Documents/Inbox/queued.txt' AS BLOB), '5:1799535377244724522');
INSERT INTO mail_cursors VALUES ('owner@example.org@localhost/INBOX', 1799535365, 3, 0, 1799535366.8904324, NULL);
INSERT INTO mail_seen VALUES ('owner@example.org@localhost/INBOX', '03d550804096247373fcdd76');
INSERT INTO mail_seen VALUES ('owner@example.org@localhost/INBOX', 'b41455dc77b528f28667c418');
INSERT INTO mail_seen VALUES ('owner@example.org@localhost/INBOX', 'fc3e2f47ba91e13ea08c814d');
INSERT INTO own_work VALUES ('file:"@USER_DIRECTORY@/Documents/Harken/final.txt":8:1799535365658092455', 1799535370.9344003);
INSERT INTO own_work VALUES ('file:"@USER_DIRECTORY@/Documents/Harken/new.txt":4:1799535370899767735', 1799535370.901222);
INSERT INTO own_work VALUES ('file:"@USER_DIRECTORY@/Documents/Harken/plan.txt":15:1799535370865153833', 1799535370.8665864);
INSERT INTO skills VALUES (1, '@USER_DIRECTORY@/.harken/skills/watcher/SKILL.md', '176:1799535365760122104:1799535365760122104', 'watcher', '{"name":"watcher","description":"The watcher skill.","path":"@USER_DIRECTORY@/.harken/skills/watcher/SKILL.md","body":"Do it.","allowed_tools":null,"wakes":[{"files":"~/Documents/Inbox/*.txt","mail":null,"webhook":null,"cron":null,"every":null,"at":null,"missing":null,"feed":null,"page":null,"poll":null,"ignore":[],"timezone":null,"late":"once"},{"files":null,"mail":{"account":[],"folder":[],"sender":[],"to":[],"subject":[]},"webhook":null,"cron":null,"every":null,"at":null,"missing":null,"feed":null,"page":null,"poll":null,"ignore":[],"timezone":null,"late":"once"},{"files":null,"mail":null,"webhook":"deploy","cron":null,"every":null,"at":null,"missing":null,"feed":null,"page":null,"poll":null,"ignore":[],"timezone":null,"late":"once"}],"say":null,"triage":null,"check":null,"before":[],"after":[],"steps":[],"review":{"calls":[],"says":[],"output":null},"terms":{"model":null,"timeout":null,"scope":null,"budget":{"steps":null,"tokens":null,"dollars":null}},"requires":{"bins":[],"any_bins":[],"env":[],"os":[]},"for_model":true,"for_owner":true,"saved":1799535365.760122}', 1, '[]', 0, 0, 1, 1, 'watcher', NULL, '[]');
INSERT INTO skills VALUES (2, '@USER_DIRECTORY@/.harken/skills/ticker/SKILL.md', '115:1799535376710767600:1799535376710767600', 'ticker', '{"name":"ticker","description":"The ticker skill.","path":"@USER_DIRECTORY@/.harken/skills/ticker/SKILL.md","body":"Do it.","allowed_tools":null,"wakes":[{"files":null,"mail":null,"webhook":null,"cron":null,"every":"8640000.000000s","at":null,"missing":null,"feed":null,"page":null,"poll":null,"ignore":[],"timezone":null,"late":"once"}],"say":null,"triage":null,"check":null,"before":[],"after":[],"steps":[],"review":{"calls":[],"says":[],"output":null},"terms":{"model":null,"timeout":null,"scope":null,"budget":{"steps":null,"tokens":null,"dollars":null}},"requires":{"bins":[],"any_bins":[],"env":[],"os":[]},"for_model":true,"for_owner":true,"saved":1799535376.7107675}', 1, '[]', 0, 0, 1, 1, 'ticker', NULL, '[]');
INSERT INTO flags VALUES ('mail:owner@example.org@localhost/INBOX', '{"horizon": null, "renumbered": 0}');
INSERT INTO flags VALUES ('paused', 'true');
INSERT INTO flags VALUES ('skills indexed', 'true');
INSERT INTO flags VALUES ('stopped', '1799535378.6002285');
INSERT INTO flags VALUES ('unread', '{"since": 1799535369.519161}');
INSERT INTO flags VALUES ('window:scripted:http://model.invalid/v1:None', '[1230, 1799535376.8387794]');
INSERT INTO grants VALUES (1, 'read_file', '{"kind": "folder", "values": ["@USER_DIRECTORY@/private"]}', NULL, NULL, NULL, 1799535371.3880847);
INSERT INTO effects VALUES (1, 1, '2.0', 'write_file', 'Overwrite ~/Documents/Harken/plan.txt', '{"path": "@USER_DIRECTORY@/Documents/Harken/plan.txt", "kept": "2.0", "before": "8023a6a64f18abf57d3ed4e59225a7a8dc0553c8f7cc0b3305bf36dc962ef5ab", "after": "7a5894f19e942a3f2456b74eba80917c0e14b2eca3685b0c5f37c35a8cce62d8"}', NULL, 1799535370.866941);
INSERT INTO effects VALUES (2, 1, '7.0', 'write_file', 'Create ~/Documents/Harken/new.txt', '{"path": "@USER_DIRECTORY@/Documents/Harken/new.txt", "kept": "7.0", "before": null, "after": "d6924223112656a3d41d35b5e3cbc889578ed5138d2febacfa09644147ace73e"}', NULL, 1799535370.9015288);
INSERT INTO effects VALUES (3, 1, '12.0', 'move_file', 'Move ~/Documents/Harken/draft.txt to ~/Documents/Harken/final.txt', '{"source": "@USER_DIRECTORY@/Documents/Harken/draft.txt", "destination": "@USER_DIRECTORY@/Documents/Harken/final.txt"}', NULL, 1799535370.93463);
INSERT INTO effects VALUES (4, 1, '17.0', 'schedule', 'Set a reminder, in 10 days', '{"job": 1}', NULL, 1799535371.0468051);
INSERT INTO effects VALUES (5, 1, '21.0', 'remember', 'Remember something', '{"memory": 2}', NULL, 1799535371.0832062);
INSERT INTO usage VALUES ('2027-01-09', '', 'private', 2, 200, 20, 0, 220, NULL);
INSERT INTO usage VALUES ('2027-01-09', '', 'scripted', 40, 4000, 400, 0, 4400, NULL);
INSERT INTO usage VALUES ('2027-01-09', 'ticker', 'scripted', 1, 100, 10, 0, 110, NULL);
INSERT INTO usage VALUES ('2027-01-09', 'watcher', 'scripted', 3, 300, 30, 0, 330, NULL);
INSERT INTO memory_uses VALUES (1, 1);
INSERT INTO memory_uses VALUES (4, 3);
INSERT INTO memory_uses VALUES (4, 4);
INSERT INTO memory_uses VALUES (4, 5);
INSERT INTO memory_uses VALUES (4, 6);
INSERT INTO memory_uses VALUES (4, 7);
INSERT INTO memory_uses VALUES (4, 8);
INSERT INTO memory_uses VALUES (4, 9);
INSERT INTO memory_uses VALUES (4, 10);
INSERT INTO memory_uses VALUES (4, 11);
INSERT INTO memory_uses VALUES (1, 16);
INSERT INTO memory_uses VALUES (3, 16);
INSERT INTO memory_uses VALUES (4, 16);
INSERT INTO findable VALUES (1, 'authoring', 'create_routine', 'Have work done by yourself later or regularly, such as a summary or a check. `when` is in the owner''s words, such as "every friday at 5pm". `task` is the whole instruction. Give `name` only to change a routine.', NULL, NULL);
INSERT INTO findable VALUES (2, 'authoring', 'save_skill', 'Save how to do a kind of task as a skill, or improve a skill. `description` says when to use it.', NULL, NULL);
INSERT INTO findable VALUES (3, 'browser', 'browser_click', 'Click an element of the page in the browser, by its ref, such as e12.', NULL, NULL);
INSERT INTO findable VALUES (4, 'browser', 'browser_open', 'Open a web page in a real browser. Use it only where fetch_url is not enough.', NULL, NULL);
INSERT INTO findable VALUES (5, 'browser', 'browser_read', 'Read the page that is open in the browser.', NULL, NULL);
INSERT INTO findable VALUES (6, 'browser', 'browser_type', 'Fill in a field of the page in the browser, by its ref. `enter` then presses Enter.', NULL, NULL);
INSERT INTO findable VALUES (7, 'calendar', 'add_event', 'Put an appointment or a meeting in the owner''s calendar. `start` is in the owner''s words, such as "friday at 3pm". `end` is a time, or a length such as "30m". A day alone makes it last all day.', NULL, NULL);
INSERT INTO findable VALUES (8, 'calendar', 'change_event', 'Move, change or cancel an event in the calendar. `id` comes from list_events. In a series, only that one event changes.', NULL, NULL);
INSERT INTO findable VALUES (9, 'calendar', 'list_events', 'List the appointments and meetings in the owner''s calendar. `when` is a day or a period, such as "tomorrow", "friday" or "next week". `text` keeps those that hold it.', NULL, NULL);
INSERT INTO findable VALUES (10, 'code', 'run_code', 'Run Python, to calculate or to make many calls at once. Every operation is a plain function that returns text or raises: read_file(path="…"). You get only what it prints and its last expression. It can import json, re, csv, math, datetime and collections, and has no files or network of its own.', NULL, NULL);
INSERT INTO findable VALUES (11, 'delegating', 'delegate_task', 'Have a helper with a fresh context do a large part of the work. It sees only `task`, and you get only its conclusion. `plan_task` is the id of the plan''s task that it does.', NULL, NULL);
INSERT INTO findable VALUES (12, 'expectations', 'expect', 'Tell the owner `text` if someone has not answered or replied, or a mail or file has not come, `by` a deadline in the owner''s words. `mail_from` is a name or address, `file` a glob.', NULL, NULL);
INSERT INTO findable VALUES (13, 'file_search', 'search_files', 'Find files and documents by words in their name or content, or by a pattern such as *.pdf. `path` is a folder.', NULL, NULL);
INSERT INTO findable VALUES (14, 'files', 'list_files', 'List the files in a folder, with their sizes and dates.', NULL, NULL);
INSERT INTO findable VALUES (15, 'files', 'read_file', 'Read a file: text, PDF, Word or a spreadsheet.', NULL, NULL);
INSERT INTO findable VALUES (16, 'finding', 'execute_operation', 'Run any operation by its id.', NULL, NULL);
INSERT INTO findable VALUES (17, 'finding', 'list_capabilities', 'List the groups of operations that you have.', NULL, NULL);
INSERT INTO findable VALUES (18, 'finding', 'load_operation', 'Get the instructions of a skill, or the arguments of an operation.', NULL, NULL);
INSERT INTO findable VALUES (19, 'finding', 'read_wake', 'Read the whole of a mail or other event that woke this thread, by its number.', NULL, NULL);
INSERT INTO findable VALUES (20, 'finding', 'search_operations', 'Find skills, and operations that are not among your tools.', NULL, NULL);
INSERT INTO findable VALUES (21, 'history', 'read_history', 'Get an earlier part of this conversation that was left out: one `step`, or the steps `containing` a text.', NULL, NULL);
INSERT INTO findable VALUES (22, 'mail', 'read_mail', 'Read an email, or the text of one attachment of it, given by its name or number.', NULL, NULL);
INSERT INTO findable VALUES (23, 'mail', 'search_mail', 'Search or list emails in the inbox and other folders, newest first. `since` and `before` are times such as "yesterday" or "3 days ago". `unanswered` finds the owner''s sent mail that has had no reply.', NULL, NULL);
INSERT INTO findable VALUES (24, 'memory', 'remember', 'Save a lasting fact or preference of the owner''s, as one full sentence.', NULL, NULL);
INSERT INTO findable VALUES (25, 'memory', 'search_memory', 'Search what the owner has told you before.', NULL, NULL);
INSERT INTO findable VALUES (26, 'moving', 'move_file', 'Move or rename a file or folder. `to` is its new path, or a folder ending in /.', NULL, NULL);
INSERT INTO findable VALUES (27, 'moving', 'trash_file', 'Delete or remove a file or folder, by moving it to a trash from which the owner can get it back.', NULL, NULL);
INSERT INTO findable VALUES (28, 'owner', 'ask_human', 'Ask the owner a question that you cannot go on without, and wait for the answer.', NULL, NULL);
INSERT INTO findable VALUES (29, 'owner', 'notify', 'Send the owner a notice. Only an urgent one wakes them at night, and a low one waits for the digest.', NULL, NULL);
INSERT INTO findable VALUES (30, 'plans', 'update_plan', 'For work of many steps: add or change tasks. `after` lists the ids that block one. Set `ask` if the owner wants to approve the plan first.', NULL, NULL);
INSERT INTO findable VALUES (31, 'reminders', 'cancel_reminder', 'Cancel a pending reminder or expectation, by the number that list_reminders shows.', NULL, NULL);
INSERT INTO findable VALUES (32, 'reminders', 'list_reminders', 'List the reminders and expectations that are pending. `when` narrows that to a day or a period.', NULL, NULL);
INSERT INTO findable VALUES (33, 'reminders', 'schedule', 'Set a reminder. `when` is the time in the owner''s words, such as "in 20 minutes", "friday at noon" or "every monday at 9am". `text` is what to remind of.', NULL, NULL);
INSERT INTO findable VALUES (34, 'replying', 'draft_reply', 'Save a reply to an email as a draft, for the owner to send. `everyone` replies to all.', NULL, NULL);
INSERT INTO findable VALUES (35, 'replying', 'reply_mail', 'Send a reply to an email, or a follow-up to a sent one. `everyone` replies to all.', NULL, NULL);
INSERT INTO findable VALUES (36, 'search', 'search_web', 'Search the internet for pages, facts or news.', NULL, NULL);
INSERT INTO findable VALUES (37, 'sending', 'save_draft', 'Save an email as a draft, for the owner to send.', NULL, NULL);
INSERT INTO findable VALUES (38, 'sending', 'send_mail', 'Send an email.', NULL, NULL);
INSERT INTO findable VALUES (39, 'shell', 'run_shell', 'Run a shell command or script in a sandbox. It can read the owner''s allowed folders, such as ~/Documents, and write only its work folder, where it starts.', NULL, NULL);
INSERT INTO findable VALUES (40, 'sorting', 'flag_mail', 'Mark a mail as flagged (starred), unflagged, read or unread.', NULL, NULL);
INSERT INTO findable VALUES (41, 'sorting', 'move_mail', 'Move or archive a mail. `to` is a mail folder, such as Archive, Junk or Trash.', NULL, NULL);
INSERT INTO findable VALUES (42, 'web', 'fetch_url', 'Fetch a web page, PDF or other link (a URL) as readable text.', NULL, NULL);
INSERT INTO findable VALUES (43, 'workflows', 'ask_approval', 'Show the owner a text, and wait for a yes or a no.', NULL, NULL);
INSERT INTO findable VALUES (44, 'workflows', 'run_workflow', 'Run all the steps of a skill that is a workflow, and get its result.', NULL, NULL);
INSERT INTO findable VALUES (45, 'writing', 'edit_file', 'Replace the one place where `old` stands in a text file with `new`. An empty `old` appends.', NULL, NULL);
INSERT INTO findable VALUES (46, 'writing', 'write_file', 'Write, save or create a text file, replacing what it held.', NULL, NULL);
INSERT INTO findable VALUES (47, 'skills', 'watcher', 'The watcher skill.', NULL, NULL);
INSERT INTO findable VALUES (48, 'skills', 'ticker', 'The ticker skill.', NULL, NULL);
DELETE FROM findable_words_data;
INSERT INTO findable_words_data VALUES (1, X'308823');
INSERT INTO findable_words_data VALUES (10, X'000000000103040003010102020101030101');
INSERT INTO findable_words_data VALUES (137438953473, X'00000ec90330323021021301013317021b0202306d0702260202706d07021c010335706d010221010339616d21021c010161010610051b01060a07060204070602020801080a1705070102150104120501021401060705060108100a0c070104130901020a0104070803020a01020a0202170302050204090c0104090a0102090104070d0202070104120501020501040708010607080602020a020407080102070104090601040709010609070501040b0601020e01020a020264640704020417020b0404726573730c02250204667465721e020f0202676f17021d02026c6c07022d1b021701021709020704026f7727021503026f6e07022902046d6f6e6714020d02016e03020704020701020a0a021003020701020707020a05020a01020a0202070102070702130301640902090106250e0401021802020801020f06020803040d0805021101021103020907021a04020b0102110301691002070304737765720c020c10021502057070656e642d021604046f696e740702080202080403726f761e021d0d04030402017214020b03021509020c0304636869762904080c030667756d656e7412020e02017301040f1001020e0102130404190e0202180402160a021801020e09021101020c03020902021801020901021101021003016b1c060204040202170d04020402017401022006021b03020f13020f0404160703047461636816020e01046261636b1b021a020465666f7217021402020d02046c6f636b1e02140206726f77736572030602040c010602040b010602040c010602040d02017901020902020f03021006021701040a0a03020903021303021205020d04020c010663616c63756c0a02090405656e64617207021001020e01020f04016c0a020e03016e0a022a1102170c0210040363656c080209170602040404036e6f741c020d03047061626c11040304020468616e6701022b07080204051616020d030365636b01021402046c69636b030603040302036f64650a04030403056c6c6563740a023203026d6508021004021604046d616e6427020903056e636c75730b021d04047461696e1502160503656e740d0210060278740b020c04047665727315020c020472656174010402042d0209020273760a022e0103646169070428080202130e021c090213030274650e0210050374696d0a023002066561646c696e0c021903036c65670b0402040501741b02060306736372697074020215020569676573741d021802016f02020909020d030663756d656e740d02091a02190301650b022a03026e65010208020472616674220602040c03060304080103653132030214020661726c69657215020802036469742d04020402066c656d656e7403020802046d61696c1602080102090b020b01020b02020801020803037074692d021402026e6407021d13021503046f756768040216030374657206041305020476656e7407040304010a0304080a09010403040a020e0402726901021e0902111702190503796f6e22021401021402057865637574100402040304706563740c04020313020b01020a0404726573730a02280104666163741802070c020b0204657463680402122606020404020469656c6406020903026c650a041d1b020413150106030404010603040501060304050b060304070106030407120603040d010603040904016c06020603026e640d020607020603021f030372737417021107022002036c6167280602040802056f6c6465720d021b01020b09020f03040c0a01020c0c04160b02020f04036c6f7723020e0301721c021301021601020604020f02020901020c06020d0204726573680b020b03046964616901021f06021a02021a18021503026f6d0802110402200f02130203756c6c18021003066e6374696f6e0a021601036765740a022001021a070206030206060218110212020369766501022705016e16021102036c6f620c022802016f1c020e0204726f7570110208010268610a023402040a0c0b022602020a030164170227030276650102060a020606020d0203656c642e021004037065720b020802066973746f72691504030402036f6c640902220301770202070204756d616e1c0403040102696408020f03022205020b0e02120201660c020812021802056d706f72740a022b0403726f7602021202016e01021702020c01020a01020c0104070801040c0901040c0a01020b03021a01020c01020909020a03021607040b0906020c06020d0303626f7817020c030673747275637401022611020803067465726e65742402080201730104160f03021401020a0204120e0202110102130102200102210102190d020e0704081808020c03020e02017402021a01021001020f02021101022b0202230108230505130106140a0f05020a0302140304100504020f01040f0c0c060f100605021302020f01046a736f6e0a022c0203756e6b29021301046b65657009021f0203696e6402020b01046c6172670b020f0302737407022c0302270e0206030374657201020b020365667415020f03046e6774680702230203696e6b2a020d03027374080212010602040405060204040306020404060208070210010210010602040402036f6164120402040301771d021301046d61696c0c04111007020b0304030401060304210c04030403040304020603040501080304070603026b6507022a03020c03026e690a020d1402090302726b280206030274680a022f020365657407020b02020a03046d6f7269190403040204696e757421021402056f6e64616921021a03027665080206120602040401020e0e0602040401046e616d650102280b022301020e090214030472726f7720020f02066574776f726b0a02380301771a02100a020d09021204036573741702100302787409021c0204696768741d021002016f0a02350d022814021203026f6e21021703017404021508040b0c08020c040269631d0208050266691d0402030205756d62657213021503021609020e01026f6602020c01020903020a040239010411140602090104090801020902020a01040c0502020a0602080302220b020a02026c642d040b0c02016e0802190d021101020d02020f04020f01040c0a0102150502130a02080301630a021003026c69010229030210040217020221010416071202090a021c020370656e040603040301020b0401720a0212060603040501020a010603040e020603040602017201040c080102110504091a0102080104140901060a121f02080d04051401040f0402020c03020c01020c0202130104090e0104071501020802060706090104070603020c01020a01021401021802020c01020c03020a01020e0104070f01020b01021003020802047468657213020d04020e13020c020275741502100202776e0a023b0402657201021906040e0902020d030406180b022101020c01020902021601020801020601021a03020d01021103020e02021304020801047061676503020b01020901020801020c1e020a060209030272740b02100a0209030274680a021e0302180d021104047465726e0d0214020264660d021702020a1b020a0203656e641f020801020d030472696f6409021617021602046c6163652d02090402696e0a021504016e0b041e09130603041c02057265666572180209040273730602150303696e740a02240202757407020602057974686f6e0a020701087175657374696f6e1c020a0104726169730a021b0201650a022d03026164050603040305021c0506020404040602040402040204010602040411021101020d050361626c2a021104016c04020c030166030211030212030767756c61726c6901020d03046d656d62180402030403696e641f080304060a01060304050104061d04026f761b020803036e616d1a02080304706c61632d020601020d0501690c020e0b02290b080304050f01080204060f030473756c742c021403047475726e0a021802056f7574696e010603042a0202756e0a060204040602061706020404050602040401017301021a06040f0902020e02022601021d0b022201020d09020e0602140202616902021603056e64626f7827020e0302766502060204041602040a02060306020404090207020663686564756c2104020303047269707427020b020565617263680d04020407040204030602040402060204040b060204040301650b021503026e641d020405021301020602021001060204040401741702230c02120503656e63180211030272690802160301741e0216030204020468656c6c270603040503026f771f02120c02060203696e6317021203027a650e020e02046b696c6c020803040d0610020b02020718020c02056f6d656f6e0c0209020a707265616473686565740f020e020474616e642d020c04017228020b050174070211200222030265701504120509020a0e0209020375636801040e100202120404180e0202170402150a02170a021006021702021003056d6d61726901021101047461736b01022201020d090a0304140a0a13020e0203656c6c0c02040302787409021e01021902020703020906021801020b0b021d09021201020a02020f01020b020368617405020903021801022101021701022806020b02020f01020a01020d02022505020b02021301020f01040b070c020d0301650104180e02040a050204070801040b0501040d0901020d010407070206121105010405180202070302070104070801020702021401020a01040b1701020b0102080202150104070f010405140106110a0701020d0102070104090501021002020701020d020212040207010208010207040269720d020d01020d04016d1d020e04016e06021403016913021102020b03036f73650902200304726561641302120203696d650702201002160a020a02016f01022a010408120804080510020d01021003021c0202110102200106090b06010609090802020f04020b03026c6419020b03066d6f72726f7709021903026f6c14020f0204726173681b060204100e02150203797065060403040106756e616e737717021e0304666c616728020c03047265616428020f02017023020f03036461741e04020402057267656e741d020b03016c040213260603040c02017302021902020e0102776115020e030269741c02120102150e020c03026b65130403040a020d03026e741e021b02026562040208200403040602080302656b09021d0407060707080881090b09090710070709272d060c0a0c0c0c0a0b320f1309090c091c220b10060c0d080a12080b090a0a090a090807090d071207080b09060b0a090e060710080b090b18080a0909180d0b0b10090c0e092f060d0b0a1e081809120d080b17080608060911060d08080c08060a10090a0837080e0b2d3c09080908090d08080908240906290a0a07070b0a090a1412090b0c0807090c070d07081031081f061a0d18690f070736180a0d090d0b0c09070c0a0708070a0d0906250806090c0a1407080c1509090c161f070a170c091e0615090807090b0a0807150a0f0906090e220a16082533730a06060908090e2d070b070e090b090906090a0b09070d0b070e');
INSERT INTO findable_words_data VALUES (137438953474, X'000000da0530776861740a02220f020708021f0d020e0302656e01021501021707021017020e0102070402726504021123022006020a03036963681b021403036f6c6501022512020802036974680b020903020c1f021105036f75741c021002036f6b651302100302726401021b06021705021e01020b02020b12020f04016b0102070a021313020709021e0504666c6f772c0603040d02047269746527021b0706020404010279652b020f03077374657264616917021902026f750a021f01021906020c08020c03020c04017214020e050473656c6601020a0412130d080b0e0808160f0b0e070c1306');
INSERT INTO findable_words_data VALUES (274877906945, X'000000240630736b696c6c2f020601037468652f02040107776174636865722f06020304040a08');
INSERT INTO findable_words_data VALUES (412316860417, X'000000220630736b696c6c3002060103746865300204020569636b65723006020304040a08');
DELETE FROM findable_words_idx;
INSERT INTO findable_words_idx VALUES (1, X'', 2);
INSERT INTO findable_words_idx VALUES (1, X'307768', 4);
INSERT INTO findable_words_idx VALUES (2, X'', 2);
INSERT INTO findable_words_idx VALUES (3, X'', 2);
DELETE FROM findable_words_content;
INSERT INTO findable_words_content VALUES (1, 'create routine create routine have work done by yourself later or regularly such as a summary or a check when is in the owner s words such as every friday at 5pm task is the whole instruction give name only to change a routine');
INSERT INTO findable_words_content VALUES (2, 'save skill save skill save how to do a kind of task as a skill or improve a skill description says when to use it');
INSERT INTO findable_words_content VALUES (3, 'browser click browser click click an element of the page in the browser by its ref such as e12');
INSERT INTO findable_words_content VALUES (4, 'browser open browser open open a web page in a real browser use it only where fetch url is not enough');
INSERT INTO findable_words_content VALUES (5, 'browser read browser read read the page that is open in the browser');
INSERT INTO findable_words_content VALUES (6, 'browser type browser type fill in a field of the page in the browser by its ref enter then presses enter');
INSERT INTO findable_words_content VALUES (7, 'add event add event put an appointment or a meeting in the owner s calendar start is in the owner s words such as friday at 3pm end is a time or a length such as 30m a day alone makes it last all day');
INSERT INTO findable_words_content VALUES (8, 'change event change event move change or cancel an event in the calendar id comes from list events in a series only that one event changes');
INSERT INTO findable_words_content VALUES (9, 'list events list events list the appointments and meetings in the owner s calendar when is a day or a period such as tomorrow friday or next week text keeps those that hold it');
INSERT INTO findable_words_content VALUES (10, 'run code run code run python to calculate or to make many calls at once every operation is a plain function that returns text or raises read file path you get only what it prints and its last expression it can import json re csv math datetime and collections and has no files or network of its own');
INSERT INTO findable_words_content VALUES (11, 'delegate task delegate task have a helper with a fresh context do a large part of the work it sees only task and you get only its conclusion plan task is the id of the plan s task that it does');
INSERT INTO findable_words_content VALUES (12, 'expect expect tell the owner text if someone has not answered or replied or a mail or file has not come by a deadline in the owner s words mail from is a name or address file a glob');
INSERT INTO findable_words_content VALUES (13, 'search files search files find files and documents by words in their name or content or by a pattern such as pdf path is a folder');
INSERT INTO findable_words_content VALUES (14, 'list files list files list the files in a folder with their sizes and dates');
INSERT INTO findable_words_content VALUES (15, 'read file read file read a file text pdf word or a spreadsheet');
INSERT INTO findable_words_content VALUES (16, 'execute operation execute operation run any operation by its id');
INSERT INTO findable_words_content VALUES (17, 'list capabilities list capabilities list the groups of operations that you have');
INSERT INTO findable_words_content VALUES (18, 'load operation load operation get the instructions of a skill or the arguments of an operation');
INSERT INTO findable_words_content VALUES (19, 'read wake read wake read the whole of a mail or other event that woke this thread by its number');
INSERT INTO findable_words_content VALUES (20, 'search operations search operations find skills and operations that are not among your tools');
INSERT INTO findable_words_content VALUES (21, 'read history read history get an earlier part of this conversation that was left out one step or the steps containing a text');
INSERT INTO findable_words_content VALUES (22, 'read mail read mail read an email or the text of one attachment of it given by its name or number');
INSERT INTO findable_words_content VALUES (23, 'search mail search mail search or list emails in the inbox and other folders newest first since and before are times such as yesterday or 3 days ago unanswered finds the owner s sent mail that has had no reply');
INSERT INTO findable_words_content VALUES (24, 'remember remember save a lasting fact or preference of the owner s as one full sentence');
INSERT INTO findable_words_content VALUES (25, 'search memory search memory search what the owner has told you before');
INSERT INTO findable_words_content VALUES (26, 'move file move file move or rename a file or folder to is its new path or a folder ending in');
INSERT INTO findable_words_content VALUES (27, 'trash file trash file delete or remove a file or folder by moving it to a trash from which the owner can get it back');
INSERT INTO findable_words_content VALUES (28, 'ask human ask human ask the owner a question that you cannot go on without and wait for the answer');
INSERT INTO findable_words_content VALUES (29, 'notify notify send the owner a notice only an urgent one wakes them at night and a low one waits for the digest');
INSERT INTO findable_words_content VALUES (30, 'update plan update plan for work of many steps add or change tasks after lists the ids that block one set ask if the owner wants to approve the plan first');
INSERT INTO findable_words_content VALUES (31, 'cancel reminder cancel reminder cancel a pending reminder or expectation by the number that list reminders shows');
INSERT INTO findable_words_content VALUES (32, 'list reminders list reminders list the reminders and expectations that are pending when narrows that to a day or a period');
INSERT INTO findable_words_content VALUES (33, 'schedule schedule set a reminder when is the time in the owner s words such as in 20 minutes friday at noon or every monday at 9am text is what to remind of');
INSERT INTO findable_words_content VALUES (34, 'draft reply draft reply save a reply to an email as a draft for the owner to send everyone replies to all');
INSERT INTO findable_words_content VALUES (35, 'reply mail reply mail send a reply to an email or a follow up to a sent one everyone replies to all');
INSERT INTO findable_words_content VALUES (36, 'search web search web search the internet for pages facts or news');
INSERT INTO findable_words_content VALUES (37, 'save draft save draft save an email as a draft for the owner to send');
INSERT INTO findable_words_content VALUES (38, 'send mail send mail send an email');
INSERT INTO findable_words_content VALUES (39, 'run shell run shell run a shell command or script in a sandbox it can read the owner s allowed folders such as documents and write only its work folder where it starts');
INSERT INTO findable_words_content VALUES (40, 'flag mail flag mail mark a mail as flagged starred unflagged read or unread');
INSERT INTO findable_words_content VALUES (41, 'move mail move mail move or archive a mail to is a mail folder such as archive junk or trash');
INSERT INTO findable_words_content VALUES (42, 'fetch url fetch url fetch a web page pdf or other link a url as readable text');
INSERT INTO findable_words_content VALUES (43, 'ask approval ask approval show the owner a text and wait for a yes or a no');
INSERT INTO findable_words_content VALUES (44, 'run workflow run workflow run all the steps of a skill that is a workflow and get its result');
INSERT INTO findable_words_content VALUES (45, 'edit file edit file replace the one place where old stands in a text file with new an empty old appends');
INSERT INTO findable_words_content VALUES (46, 'write file write file write save or create a text file replacing what it held');
INSERT INTO findable_words_content VALUES (47, 'watcher watcher the watcher skill');
INSERT INTO findable_words_content VALUES (48, 'ticker ticker the ticker skill');
DELETE FROM findable_words_docsize;
INSERT INTO findable_words_docsize VALUES (1, X'2c');
INSERT INTO findable_words_docsize VALUES (2, X'19');
INSERT INTO findable_words_docsize VALUES (3, X'13');
INSERT INTO findable_words_docsize VALUES (4, X'15');
INSERT INTO findable_words_docsize VALUES (5, X'0d');
INSERT INTO findable_words_docsize VALUES (6, X'15');
INSERT INTO findable_words_docsize VALUES (7, X'2d');
INSERT INTO findable_words_docsize VALUES (8, X'1a');
INSERT INTO findable_words_docsize VALUES (9, X'22');
INSERT INTO findable_words_docsize VALUES (10, X'3a');
INSERT INTO findable_words_docsize VALUES (11, X'29');
INSERT INTO findable_words_docsize VALUES (12, X'27');
INSERT INTO findable_words_docsize VALUES (13, X'1a');
INSERT INTO findable_words_docsize VALUES (14, X'0f');
INSERT INTO findable_words_docsize VALUES (15, X'0d');
INSERT INTO findable_words_docsize VALUES (16, X'0a');
INSERT INTO findable_words_docsize VALUES (17, X'0c');
INSERT INTO findable_words_docsize VALUES (18, X'10');
INSERT INTO findable_words_docsize VALUES (19, X'14');
INSERT INTO findable_words_docsize VALUES (20, X'0e');
INSERT INTO findable_words_docsize VALUES (21, X'17');
INSERT INTO findable_words_docsize VALUES (22, X'15');
INSERT INTO findable_words_docsize VALUES (23, X'28');
INSERT INTO findable_words_docsize VALUES (24, X'10');
INSERT INTO findable_words_docsize VALUES (25, X'0c');
INSERT INTO findable_words_docsize VALUES (26, X'15');
INSERT INTO findable_words_docsize VALUES (27, X'19');
INSERT INTO findable_words_docsize VALUES (28, X'14');
INSERT INTO findable_words_docsize VALUES (29, X'17');
INSERT INTO findable_words_docsize VALUES (30, X'1f');
INSERT INTO findable_words_docsize VALUES (31, X'11');
INSERT INTO findable_words_docsize VALUES (32, X'15');
INSERT INTO findable_words_docsize VALUES (33, X'21');
INSERT INTO findable_words_docsize VALUES (34, X'16');
INSERT INTO findable_words_docsize VALUES (35, X'16');
INSERT INTO findable_words_docsize VALUES (36, X'0c');
INSERT INTO findable_words_docsize VALUES (37, X'0f');
INSERT INTO findable_words_docsize VALUES (38, X'07');
INSERT INTO findable_words_docsize VALUES (39, X'21');
INSERT INTO findable_words_docsize VALUES (40, X'0e');
INSERT INTO findable_words_docsize VALUES (41, X'14');
INSERT INTO findable_words_docsize VALUES (42, X'11');
INSERT INTO findable_words_docsize VALUES (43, X'11');
INSERT INTO findable_words_docsize VALUES (44, X'13');
INSERT INTO findable_words_docsize VALUES (45, X'15');
INSERT INTO findable_words_docsize VALUES (46, X'0f');
INSERT INTO findable_words_docsize VALUES (47, X'05');
INSERT INTO findable_words_docsize VALUES (48, X'05');
DELETE FROM findable_words_config;
INSERT INTO findable_words_config VALUES ('version', 4);
INSERT INTO conversations VALUES (1, 1799535369.526815);
INSERT INTO conversations VALUES (2, 1799535371.5092928);
INSERT INTO conversations VALUES (3, 1799535371.685346);
INSERT INTO conversations VALUES (4, 1799535371.6986392);
INSERT INTO conversations VALUES (5, 1799535371.7830029);
INSERT INTO conversations VALUES (6, 1799535371.8184044);
INSERT INTO conversations VALUES (7, 1799535371.9149215);
INSERT INTO conversations VALUES (8, 1799535372.0329008);
INSERT INTO conversations VALUES (9, 1799535372.224024);
INSERT INTO conversations VALUES (10, 1799535372.337208);
INSERT INTO conversations VALUES (11, 1799535372.4322515);
INSERT INTO conversations VALUES (16, 1799535376.9199638);
INSERT INTO conversations VALUES (17, 1799535376.839894);
INSERT INTO costs VALUES (1, 770, NULL);
INSERT INTO costs VALUES (2, 220, NULL);
INSERT INTO costs VALUES (3, 330, NULL);
INSERT INTO costs VALUES (4, 220, NULL);
INSERT INTO costs VALUES (6, 440, NULL);
INSERT INTO costs VALUES (7, 440, NULL);
INSERT INTO costs VALUES (8, 440, NULL);
INSERT INTO costs VALUES (9, 440, NULL);
INSERT INTO costs VALUES (10, 440, NULL);
INSERT INTO costs VALUES (11, 440, NULL);
INSERT INTO costs VALUES (12, 110, NULL);
INSERT INTO costs VALUES (13, 110, NULL);
INSERT INTO costs VALUES (14, 110, NULL);
INSERT INTO costs VALUES (15, 110, NULL);
INSERT INTO costs VALUES (16, 440, NULL);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES ('threads', 20);
INSERT INTO sqlite_sequence VALUES ('runs', 19);
INSERT INTO sqlite_sequence VALUES ('wakes', 19);
INSERT INTO sqlite_sequence VALUES ('findable', 48);
INSERT INTO sqlite_sequence VALUES ('steps', 131);
INSERT INTO sqlite_sequence VALUES ('effects', 5);
INSERT INTO sqlite_sequence VALUES ('jobs', 5);
INSERT INTO sqlite_sequence VALUES ('notices', 5);
INSERT INTO sqlite_sequence VALUES ('grants', 1);
CREATE TRIGGER skill_added AFTER INSERT ON skills BEGIN DELETE FROM flags WHERE name = 'skills indexed'; END;
CREATE TRIGGER skill_changed AFTER UPDATE ON skills BEGIN DELETE FROM flags WHERE name = 'skills indexed'; END;
CREATE TRIGGER skill_removed AFTER DELETE ON skills BEGIN DELETE FROM flags WHERE name = 'skills indexed'; END;
CREATE TRIGGER notice_in_conversation AFTER INSERT ON notices BEGIN
    INSERT INTO conversations VALUES (new.thread, new.created) ON CONFLICT DO UPDATE SET last = max(last, new.created);
END;
CREATE TRIGGER message_in_conversation AFTER INSERT ON wakes WHEN new.trigger = 'owner' BEGIN
    INSERT INTO conversations VALUES (new.thread, new.created) ON CONFLICT DO UPDATE SET last = max(last, new.created);
END;
COMMIT;
