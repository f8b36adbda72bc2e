#!lua flags=allow-oom
-- journal.lua: the engine's whole part in keeping a journal: it refuses a node that no longer owns it.
-- ARGV[1] names a step, which is safe to repeat and touches one key: a catalog (a hash) or a segment (a
-- string). An owner's token is its epoch in 16 digits, then its node's id. A segment begins with the token of
-- the one owner that may write to it. These steps run at maxmemory too, so that a full engine can drain.
local key, step, token = KEYS[1], ARGV[1], ARGV[2]
local REFUSED, HEAD = -1, 64

if step == 'append' then -- offset, bytes
    if redis.call('GETRANGE', key, 0, #token - 1) ~= token then return REFUSED end
    if redis.call('STRLEN', key) < tonumber(ARGV[3]) then return REFUSED end
    return redis.call('SETRANGE', key, ARGV[3], ARGV[4])
elseif step == 'fence' or step == 'remove' then
    local holder = redis.call('GETRANGE', key, 0, #token - 1)
    if holder ~= token and holder ~= '' and tonumber(holder:sub(1, 16)) >= tonumber(token:sub(1, 16)) then
        return REFUSED
    end
    if step == 'remove' then return redis.call('UNLINK', key) end
    -- With a length, it also cuts off what an earlier owner wrote past that.
    if holder ~= token and ARGV[3] ~= '' and redis.call('STRLEN', key) > tonumber(ARGV[3]) then
        redis.call('SET', key, redis.call('GETRANGE', key, 0, ARGV[3] - 1))
    end
    return redis.call('SETRANGE', key, 0, token .. string.rep(' ', HEAD - #token))
elseif step == 'probe' then -- partitions and a secret, for a new catalog
    redis.call('HSETNX', key, 'partitions', ARGV[3])
    redis.call('HSETNX', key, 'secret', ARGV[4])
    local time = redis.call('TIME')
    return {redis.call('HMGET', key, 'owner', 'partitions', 'secret', 'old_tags'),
        time[1] * 1000 + math.floor(time[2] / 1000)}
end

local owner = redis.call('HGET', key, 'owner') or ''
if step == 'claim' then -- the token that is to be replaced
    if owner ~= ARGV[3] and owner ~= token then return REFUSED end
    redis.call('HSET', key, 'owner', token, 'version', owner == token and redis.call('HGET', key, 'version') or 0)
    return redis.call('HGET', key, 'segments')
end

-- It takes a version, a field and its value. The version turns away a copy that was delayed on its way.
assert(step == 'set')
if owner ~= token or tonumber(ARGV[3]) < tonumber(redis.call('HGET', key, 'version')) then return REFUSED end
return redis.call('HSET', key, 'version', ARGV[3], ARGV[4], ARGV[5])
