-- How each wake of a routine with `triage` was sorted, and why.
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

-- Where a routine stands with a feed, a page or its pre-check.
CREATE TABLE poll_cursors (
    key    TEXT PRIMARY KEY,
    state  TEXT NOT NULL,  -- JSON: what was last seen
    looked REAL NOT NULL
) WITHOUT ROWID;

-- Wakes that wait for their routine's pre-check.
CREATE TABLE unchecked (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    routine TEXT NOT NULL,
    trigger TEXT NOT NULL,
    key     TEXT UNIQUE,
    wake    TEXT NOT NULL  -- JSON
);
CREATE INDEX unchecked_by_routine ON unchecked (routine, id);
