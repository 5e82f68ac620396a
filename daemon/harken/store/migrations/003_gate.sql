-- What runs did to the world. Each row is stored before its effect, with what it takes to reverse it.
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
