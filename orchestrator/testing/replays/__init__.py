"""Running a team against the recording of an earlier run.

`entry.py` has the public function, and `session.py` plays a recording once. `matches.py` pairs what
happens with what was recorded, `stand_in.py` answers for models and tools, and `outside.py` for
people and the clock. `differences.py` says how the two runs differ.
"""
