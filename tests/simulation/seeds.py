"""Which seeds to play, and how a failure names its seed."""

import contextlib


def chosen(request, default):
    first, _, last = (request.config.getoption("--seeds") or str(default)).partition(":")
    return range(int(first), int(last) + 1) if last else range(int(first))


@contextlib.contextmanager
def naming(seed, detail=""):
    try:
        yield
    except Exception as error:
        error.add_note(
            f"Seed {seed}{detail}. Repeat: pytest tests/simulation --seeds {seed}:{seed}"
        )
        raise
