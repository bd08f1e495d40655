"""OpenAI's Chat Completions, with each registered team as a model."""
