"""Running one step. Start at `runner`; `retries` decides whether a step runs again."""
