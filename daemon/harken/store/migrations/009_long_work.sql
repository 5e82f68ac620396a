-- A run with a parent is never claimed. It is a delegated task, which the parent's attempt carries out, or a
-- message of the owner's that the parent took in.
ALTER TABLE runs ADD COLUMN parent INTEGER;
ALTER TABLE runs ADD COLUMN call TEXT;  -- the parent's call that delegated it
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;

CREATE TABLE plans (
    thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    run    INTEGER NOT NULL,  -- the last to change it
    goal   TEXT NOT NULL,
    tasks  TEXT NOT NULL      -- JSON
);
