-- Mail that Harken sent or drafted, so that a bounce is reported on its thread. A row expires with its own_work row.
CREATE TABLE outgoing_mail (
    name       TEXT PRIMARY KEY REFERENCES own_work ON DELETE CASCADE,
    thread     INTEGER REFERENCES threads ON DELETE SET NULL,
    account    TEXT NOT NULL,
    title      TEXT NOT NULL,  -- the subject
    recipients TEXT NOT NULL   -- JSON
) WITHOUT ROWID;
CREATE INDEX outgoing_mail_by_thread ON outgoing_mail (thread);

-- Pushes that may have arrived although no success is stored. A row outlives the removal of its surface.
CREATE TABLE unconfirmed_pushes (
    notice  INTEGER NOT NULL REFERENCES notices ON DELETE CASCADE,
    surface TEXT NOT NULL,
    PRIMARY KEY (notice, surface)
) WITHOUT ROWID;

-- Senders that matched an expectation by display name only, and so did not meet it.
CREATE TABLE display_name_matches (
    job     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    due     REAL NOT NULL,  -- the deadline that was pending
    address TEXT NOT NULL,
    source  TEXT NOT NULL,  -- the mark of the mail
    PRIMARY KEY (job, due, address)
) WITHOUT ROWID;

-- An open approval or question is pushed again if its answer may have been lost while the listener was disconnected.
ALTER TABLE surfaces ADD COLUMN listened_until REAL NOT NULL DEFAULT 0;  -- a time at which the listener was connected
ALTER TABLE deliveries ADD COLUMN reminder_due REAL;
ALTER TABLE deliveries ADD COLUMN reminded REAL;                         -- when the last reminder was queued
CREATE INDEX deliveries_by_reminder ON deliveries (surface, reminder_due) WHERE reminder_due IS NOT NULL;
