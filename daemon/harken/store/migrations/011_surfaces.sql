ALTER TABLE notices ADD COLUMN urgency TEXT NOT NULL DEFAULT 'normal' CHECK (urgency IN ('low', 'normal', 'urgent'));
ALTER TABLE threads ADD COLUMN surface TEXT;                    -- where the owner last wrote in it, if not here
ALTER TABLE surfaces ADD COLUMN behind TEXT;                    -- JSON: those it stands in for; NULL if it gets all
ALTER TABLE surfaces ADD COLUMN cursor TEXT NOT NULL DEFAULT '';  -- how far it has been listened to

-- What a surface has been given. The token is a secret: whoever has it can answer the notice there.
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

-- What has come in, so that nothing is acted on twice.
CREATE TABLE heard (
    surface TEXT NOT NULL,
    key     TEXT NOT NULL,
    thread  INTEGER,
    created REAL NOT NULL,
    PRIMARY KEY (surface, key)
) WITHOUT ROWID;
CREATE INDEX heard_by_time ON heard (surface, created);

-- Why a notice did not interrupt. It is in the inbox all the same.
CREATE TABLE holds (
    notice INTEGER PRIMARY KEY REFERENCES notices ON DELETE CASCADE,
    reason TEXT NOT NULL,
    fate   TEXT NOT NULL CHECK (fate IN ('later', 'digest', 'never')),
    until  REAL  -- NULL once that is settled
);
CREATE INDEX holds_by_time ON holds (until) WHERE until IS NOT NULL;

-- What the owner wants more or less of. It is about a sender in a routine, a routine, or a thread.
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
