-- The memories that each run was shown, by recall or by `search_memory`.
CREATE TABLE memory_uses (
    memory INTEGER NOT NULL,
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (memory, run)
) WITHOUT ROWID;
CREATE INDEX memory_uses_by_run ON memory_uses (run);
