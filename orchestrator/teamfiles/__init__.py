"""Team files and CrewAI folders as teams, and the JSON Schema of those files."""
