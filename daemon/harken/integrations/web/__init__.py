"""Web access: fetch, search, the browser, and the feed and page triggers."""
