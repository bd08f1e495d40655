"""The world of a fuzzed program: its tools, its luck, and a record of what its tasks were given."""

import asyncio
import itertools
import random
import time
from collections import Counter, defaultdict


class BrokenPromise(AssertionError):
    pass


class Declined(Exception):
    pass


class Scene:
    """One run of a program, across all its crashes. Tools find the latest in `Scene.current`."""

    current: "Scene"

    def __init__(self, seed, *, is_plain, second=1.0, slowest_tool=0.0):
        """`second` is the length of a second of plain sleep. `slowest_tool` is in real seconds."""
        self.random, self.is_plain, self.second = random.Random(seed), is_plain, second
        self.seed, self.slowest_tool = seed, slowest_tool
        self.takes: list[Take] = []
        self.serials = itertools.count(1)
        self.failures = Counter()
        self.records = defaultdict(set)
        Scene.current = self

    def take(self):
        self.takes.append(Take(self, is_first=not self.takes))
        return self.takes[-1]

    def check_records(self):
        for key, values in self.records.items():
            if len(values) > 1:
                raise BrokenPromise(f"values changed: {key!r} was recorded as each of {values}")

    def check_values(self):
        longest = {}
        for take in self.takes:
            for key, values in take.seen.items():
                shorter, longest[key] = sorted([longest.get(key, []), values], key=len)
                if longest[key][: len(shorter)] != shorter:
                    raise BrokenPromise(f"values changed: {key!r} had {shorter}, {longest[key]}")


class Take:
    """One execution of the program, from the top."""

    def __init__(self, scene, *, is_first):
        self.scene, self.is_first = scene, is_first
        self.seen = defaultdict(list)

    def saw(self, key, value):
        """Note a value. Every execution must see the same ones under this key, in this order."""
        self.seen[key].append(value)
        return value

    def chance(self):
        return self.scene.random.random() < 0.5

    async def dawdle(self):
        """Sleep for a time that differs in each execution, if the scene has plain sleeps."""
        if self.scene.is_plain:
            await asyncio.sleep(self.scene.random.choice([0, 0.01, 0.1, 0.3]) * self.scene.second)


def ticket(label: str = "") -> str:
    """No two calls give the same, so a call that is made again or swapped shows."""
    scene = Scene.current
    if scene.slowest_tool:  # only so that calls end in another order than they began
        time.sleep(scene.slowest_tool * scene.random.random() ** 3)
    return f"{label}:{next(scene.serials)}"


def record(key: str, value: str) -> str:
    """An effect that depends on earlier values. One key must never get two."""
    Scene.current.records[key].add(value)
    return ticket(key)


def slow(label: str) -> str:
    """The harness takes a second more over this one."""
    return ticket(label)


def flaky(label: str) -> str:
    Scene.current.failures[label] += 1
    if Scene.current.failures[label] == 1:
        raise Declined(label)
    return ticket(label)


def decline(label: str) -> str:
    raise Declined(label)
