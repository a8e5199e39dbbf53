"""The Lua that runs in Redis. Each script is atomic, and gives every key that it writes an expiry."""

from hashlib import sha1
from typing import NamedTuple

Argument = bytes | str | int


class Call(NamedTuple):
    """One call of a script. Its keys are one tenant's, so any `key` of them tells the server."""

    key: bytes
    source: bytes
    command: tuple[Argument, ...]


class Script:
    """A Lua script, called by its digest."""

    def __init__(self, *parts: str) -> None:
        self._source = "".join(parts).encode()
        self._digest = sha1(self._source, usedforsecurity=False).hexdigest()

    def __call__(self, keys: list[bytes], *arguments: Argument) -> Call:
        given = [b"%d" % each if isinstance(each, int) else each for each in arguments]  # once, if it is kept
        return Call(keys[0], self._source, ("EVALSHA", self._digest, len(keys), *keys, *given))


_NOW = """
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
"""

# Spikes and throttles both go through here, which makes them one mechanism.
_LOCK_UP = """
local function lock_up(listing, quarantine, counter, subject, ms, kind, message, reason)
  if redis.call('PTTL', quarantine) >= ms then return end
  redis.call('HSET', quarantine, 'kind', kind, 'message', message, 'reason', reason)
  redis.call('PEXPIRE', quarantine, ms)
  redis.call('DEL', counter)
  redis.call('ZREMRANGEBYSCORE', listing, '-inf', now() - 1)
  redis.call('ZADD', listing, now() + ms, subject)
  if redis.call('PTTL', listing) < ms then redis.call('PEXPIRE', listing, ms) end
end
"""

# A frozen server runs what it was sent when it thaws, long after the caller was told of a failure.
# KEYS[1] is the epoch key; ARGV[1] and ARGV[2] are the epoch and the last moment to act.
_FENCE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('ERR its data was lost meanwhile') end
if now() > tonumber(ARGV[2]) then return redis.error_reply('ERR the write arrived too late') end
"""

CHECK = Script(
    _NOW,
    _LOCK_UP,
    """
local quarantine, counter, listing, restored = unpack(KEYS)
local subject, limit, window, seconds = unpack(ARGV)
local left = redis.call('PTTL', quarantine)
if left > 0 then return {left, redis.call('HGET', quarantine, 'message'), 0} end

local dispatches = redis.call('INCR', counter)
if dispatches == 1 then redis.call('EXPIRE', counter, window) end
if dispatches <= tonumber(limit) then return redis.call('EXISTS', restored) end

local message = string.format(
  'Rate spike: %d dispatches in %ss (limit %s) — quarantined for %ss', dispatches, window, limit, seconds)
lock_up(listing, quarantine, counter, subject, seconds * 1000, 'spike', message, '')
return {seconds * 1000, message, 1}
""",
)

LOOK = Script(
    """
local left = redis.call('PTTL', KEYS[1])
if left > 0 then return {left, redis.call('HGET', KEYS[1], 'message'), 0} end
return 1
"""
)

OPEN_FENCE = Script(
    _NOW,
    """
local epoch = redis.call('GET', KEYS[1]) or ARGV[1]
redis.call('SET', KEYS[1], epoch, 'PX', ARGV[2])
return {epoch, now()}
""",
)

# Acts can reach Redis in another order than the chain's, so each carries its seq (0 if not sealed).
THROTTLE = Script(
    _NOW,
    _LOCK_UP,
    _FENCE,
    """
local _, listing, quarantine, counter, released = unpack(KEYS)
local subject, seq, ms, seconds, reason = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6], ARGV[7]
if seq == 0 or seq > tonumber(redis.call('GET', released) or 0) then
  local message = 'Throttled by an operator — quarantined for ' .. seconds .. 's'
  lock_up(listing, quarantine, counter, subject, ms, 'throttle', message, reason)
  if seq > tonumber(redis.call('HGET', quarantine, 'seq') or 0) then
    redis.call('HSET', quarantine, 'seq', ARGV[4], 'seq_ends', now() + ms)
  end
end
return math.max(redis.call('PTTL', quarantine), 0)
""",
)

RELEASE = Script(
    _NOW,
    _FENCE,
    """
local _, listing, quarantine, counter, released = unpack(KEYS)
local subject, seq, remember_ms = ARGV[3], tonumber(ARGV[4]), ARGV[5]
if seq > tonumber(redis.call('GET', released) or 0) then
  redis.call('SET', released, ARGV[4], 'PX', remember_ms)
end
local throttle = redis.call('HMGET', quarantine, 'seq', 'seq_ends')
if seq > 0 and seq < tonumber(throttle[1] or 0) then
  redis.call('PEXPIREAT', quarantine, throttle[2])  -- a later throttle stands, for its own time
  return 1
end
redis.call('DEL', counter)
redis.call('ZREM', listing, subject)
return redis.call('DEL', quarantine)
""",
)

MARK_RESTORED = Script(_NOW, _FENCE, "return redis.call('SET', KEYS[2], 1, 'PX', ARGV[3])")

IS_RESTORED = Script("return redis.call('EXISTS', KEYS[1])")

SUBJECTS = Script(_NOW, "return redis.call('ZRANGEBYSCORE', KEYS[1], now(), '+inf')")

DESCRIBE = Script(
    """
local found = {}
for i, quarantine in ipairs(KEYS) do
  found[i] = {redis.call('PTTL', quarantine), redis.call('HMGET', quarantine, 'kind', 'message', 'reason')}
end
return found
"""
)
