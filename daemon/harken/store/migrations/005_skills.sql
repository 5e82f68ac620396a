ALTER TABLE skills ADD COLUMN rank INTEGER NOT NULL DEFAULT 0;     -- 0 in the home, and more in a shared folder
ALTER TABLE skills ADD COLUMN enabled INTEGER NOT NULL DEFAULT 1;
ALTER TABLE skills ADD COLUMN offered INTEGER NOT NULL DEFAULT 1;  -- the model may find it, or it is a routine
ALTER TABLE skills ADD COLUMN slug TEXT NOT NULL DEFAULT '';       -- what follows the slash in `/name`
ALTER TABLE skills ADD COLUMN requires TEXT;                       -- JSON; NULL if it needs nothing
ALTER TABLE skills ADD COLUMN unmet TEXT NOT NULL DEFAULT '[]';    -- JSON: what of that is missing

DROP INDEX skills_by_name;
CREATE INDEX skills_by_name ON skills (name, rank, path) WHERE skill IS NOT NULL;
CREATE INDEX skills_by_slug ON skills (slug);
CREATE INDEX skills_by_requirement ON skills (requires, unmet) WHERE requires IS NOT NULL;

-- Of the skills that share a name, the first by rank and path is the chosen one.
CREATE VIEW chosen_skills AS SELECT * FROM skills s WHERE skill IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM skills o WHERE o.name = s.name AND o.skill IS NOT NULL AND (o.rank, o.path) < (s.rank, s.path));
-- Those that can be found and used.
DROP VIEW live_skills;
CREATE VIEW live_skills AS SELECT * FROM chosen_skills WHERE offered AND unmet = '[]';
