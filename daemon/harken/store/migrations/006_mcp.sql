-- What each MCP server offered when it was last asked, so that none has to be started to know its tools.
CREATE TABLE mcp_servers (
    name   TEXT PRIMARY KEY,
    digest TEXT NOT NULL,  -- of its settings
    tools  TEXT            -- JSON; NULL until it has been asked
);
