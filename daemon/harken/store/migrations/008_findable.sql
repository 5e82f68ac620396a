-- The one index over skills and operations. The worker keeps it, so it may trail the skills table.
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

CREATE TRIGGER skill_added AFTER INSERT ON skills BEGIN DELETE FROM flags WHERE name = 'skills indexed'; END;
CREATE TRIGGER skill_changed AFTER UPDATE ON skills BEGIN DELETE FROM flags WHERE name = 'skills indexed'; END;
CREATE TRIGGER skill_removed AFTER DELETE ON skills BEGIN DELETE FROM flags WHERE name = 'skills indexed'; END;
