"""The pool's places are neither lost nor doubled, however a wait for one ends."""

import asyncio

from pgperimeter._db._places import Places

from .helpers import PATIENCE


async def waiting(places, count):
    tasks = [asyncio.create_task(places.take(PATIENCE)) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


async def free(places):
    return sum([await places.take(0) for _ in range(5)])


async def test_those_who_wait_come_in_order_and_before_a_newcomer():
    places = Places(2)
    assert await free(places) == 2
    first, second = await waiting(places, 2)
    places.release()
    assert not await places.take(0)
    assert await first and not second.done()
    places.release()
    assert await second


async def test_a_wait_that_has_run_out_takes_no_place_later():
    places = Places(0)
    assert not await places.take(0.001)
    places.release()
    assert await free(places) == 1


async def test_a_place_passes_over_those_who_are_cancelled_before_and_after_it_comes():
    places = Places(0)
    before, after, last = await waiting(places, 3)
    before.cancel()
    places.release()
    after.cancel()
    assert await last and before.cancelled() and after.cancelled()
    assert await free(places) == 0
