"""Running a pydantic-ai agent's own loop in a step. Start with `loop.py`.

These files import that library, which takes a second, so they are imported on first use.
"""
