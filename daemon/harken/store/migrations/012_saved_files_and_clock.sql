-- The file under the home's files/ that a thread saved for each relative path.
CREATE TABLE saved_files (
    path    TEXT PRIMARY KEY,  -- relative to files/
    thread  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    name    TEXT NOT NULL,     -- relative to the thread's work directory
    version TEXT NOT NULL,     -- size and mtime after the thread's last write
    UNIQUE (thread, name)
) WITHOUT ROWID;

-- The wall clock against the running time that the resident has measured on the monotonic clock.
CREATE TABLE clock_readings (
    id       INTEGER PRIMARY KEY,
    observed REAL NOT NULL,
    wall     REAL NOT NULL
);

CREATE INDEX wakes_by_due ON wakes (json_extract(facts, '$.due')) WHERE trigger IN ('timer', 'missing');

-- Work directories of earlier formats hold files that were saved for the owner. They are copied to files/ once.
INSERT INTO flags SELECT 'unsaved work directories', 'true' WHERE EXISTS (SELECT 1 FROM threads);
