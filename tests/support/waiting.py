import time


def until(condition, what="the condition", timeout=60):
    """Return the condition's first true value. The timeout only turns a hang into a failure."""
    deadline, spent = time.monotonic() + timeout, time.thread_time()
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        # A costly look is repeated less often, or it would take a core from what it waits for.
        time.sleep(min(max(0.01, 4 * (time.thread_time() - spent)), 0.5))
        spent = time.thread_time()
    return value
