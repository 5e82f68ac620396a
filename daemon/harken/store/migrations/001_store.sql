-- Times are Unix seconds. A `key` makes a write idempotent: the same key is the same row.

CREATE TABLE threads (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    title   TEXT NOT NULL,
    routine TEXT,
    scope   TEXT NOT NULL DEFAULT 'user',
    mark    TEXT,  -- where outside text first came from; NULL while the thread is clean
    created REAL NOT NULL
);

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
);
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
);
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

-- File versions and Message-IDs of Harken's own making, stored before they exist so that they never wake it.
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
);
CREATE INDEX skills_by_name ON skills (name, path) WHERE skill IS NOT NULL;
-- Of the skills that share a name, the first by path is the one in use.
CREATE VIEW live_skills AS SELECT * FROM skills s WHERE skill IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM skills o WHERE o.name = s.name AND o.skill IS NOT NULL AND o.path < s.path);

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
