from orchestrator.engine.run.cache import Cache


def test_the_least_recently_used_value_makes_room():
    cache = Cache(10)
    cache.put("a", "A", 4)
    cache.put("b", "B", 4)
    cache.get("a")

    cache.put("c", "C", 4)

    assert [cache.get(key) for key in "abc"] == [("A", 4), None, ("C", 4)]


def test_a_value_larger_than_the_cache_is_held_alone():
    cache = Cache(10)
    cache.put("small", "s", 1)
    cache.put("large", "l", 5)

    cache.put("large", "L", 50)

    assert (cache.get("small"), cache.get("large")) == (None, ("L", 50))


def test_small_values_are_bounded_in_number():
    cache = Cache(100, most_values=2)

    for key in "abc":
        cache.put(key, key.upper(), 1)

    assert [cache.get(key) for key in "abc"] == [None, ("B", 1), ("C", 1)]


def test_a_pinned_value_stays_until_the_pin_goes_or_it_is_dropped():
    cache = Cache(10)
    pins = [cache.pin("a"), cache.pin("b")]
    for key in "abc":
        cache.put(key, key.upper(), 10)
    cache.drop("b")

    assert [cache.get(key) for key in "abc"] == [("A", 10), None, ("C", 10)]
    pins.clear()
    assert cache.get("a") is None
