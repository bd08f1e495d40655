"""What happens inside a step: the agent loop, tools, and calls of users' functions.

`context.py` is the users' `ctx`. Beneath it, `loop.py` alternates between `model_calls.py` and
`tools.py`, which asks for a tool's approval in `approval.py`. They all take a `CallSite`.
"""
