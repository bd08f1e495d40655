"""The engine makes a run durable, and holds no rule of any kind of team.

Start at `run/coordinator.py`. `step/` builds on `run/`, and `worker/` and `transport/` build on
those two.
"""
