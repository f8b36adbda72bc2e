#!lua flags=allow-oom
-- convert.lua: reads and frees one old partition. convert.c describes the layout, the steps and the rows.
local records, index, timers, step = KEYS[1], KEYS[2], KEYS[3], ARGV[1]
local QUEUE, MESSAGE, KEY, TARGET, PARCEL, READY, TRANSIENT, BIAS, PER_ROW = 1, 2, 3, 4, 5, 1, 8, 2 ^ 52, 2048
local function get(field) return redis.call('HGET', records, field) end
local meta = get('m') and cmsgpack.unpack(get('m'))
if not meta then return {} end
if step == 'look' or step == 'lock' then
    local listeners = meta.format == 1 and redis.call('PUBSUB', 'SHARDNUMSUB', records)[2] or 0
    meta.format = 2
    if step == 'lock' and listeners == 0 then redis.call('HSET', records, 'm', cmsgpack.pack(meta)) end
    return {listeners, not meta.done, meta.records, meta.tag, meta.stored, meta.parcels, meta.mode}
end

local ranges, fields = unpack(ARGV[2] == '' and {{}, {}} or cmsgpack.unpack(ARGV[2]))
for start, last in pairs(ranges) do redis.call('ZREMRANGEBYLEX', index, '[' .. start, '[' .. last) end
if fields[1] then redis.call('HDEL', records, unpack(fields)) end
local ranges, fields, rows, room = {}, {}, {}, 2048 * PER_ROW
local function add(row, bytes) rows[#rows + 1], room = row, room - PER_ROW - bytes end
local function take(field) fields[#fields + 1] = field; return get(field) end
local function read(line, kind)
    local start, most = struct.pack('>I6', line) .. kind, math.ceil(math.max(room, 0) / PER_ROW)
    return ipairs(redis.call('ZRANGEBYLEX', index, '[' .. start, '(' .. start .. '\255', 'LIMIT', 0, most))
end
local function in_order(by_number, visit)
    local numbers = {}
    for number in pairs(by_number) do numbers[#numbers + 1] = number end
    table.sort(numbers)
    for _, number in ipairs(numbers) do if room > 0 then visit(by_number[number], number - BIAS) end end
end
local function add_message(member, id)
    local row = {cmsgpack.unpack_limit(member, 10, 14)} -- Where the header ends, or -1; then its fields.
    row[11] = row[1] > 0 and member:sub(row[1] + 1) or row[11] == 0 and '' or take('p' .. member:sub(8, 14))
    row[1], row[12], row[13], ranges[member:sub(1, 7)] = MESSAGE, id, member:byte(7), member
    add(row, #row[11])
end
local function add_queue(name)
    local serial, line, out, count, _, _, position, side, _, _, _, _, created_at, configured_at, _, _, kept,
        subscribed, may_expire, _, _, api = unpack(cmsgpack.unpack(get('q' .. name)))
    local labels, members = get('l' .. name) or '', {}
    local list = labels == '' and {} or cmsgpack.unpack(labels)
    for setting, value in pairs(api or {}) do list[#list + 1], list[#list + 2] = setting, value end
    for state, held_in in ipairs({line, line, line, out, out}) do
        for _, each in read(held_in, string.char(state)) do members[struct.unpack('>I7', each, 8)] = each end
        position = position - count[state]
    end
    add({QUEUE, name, kept, subscribed, may_expire, side, created_at, configured_at, position, list}, #labels)
    in_order(members, add_message)
    for _, member in read(serial, 'e') do
        local scope, key, id, expires_at = struct.unpack('>I2c0I2c0I7I7', member, 22)
        ranges[member:sub(1, 7)] = member
        add({KEY, scope:sub(2), key, scope ~= '', id - BIAS, expires_at - BIAS}, 0)
    end
end

local parcels = {}
for _, listing in read(0, 'n') do
    if room > 0 then add_queue(listing:sub(15)) end
    if room > 0 then ranges[listing:sub(1, 7)] = listing end
end
for _, name in ipairs(step == 'parcels' and redis.call('ZRANGE', timers, 0, -1) or {}) do
    if name:sub(1, 1) == 'x' and get(name) then parcels[struct.unpack('>I7', name, 2)] = name end
end
in_order(parcels, function(field, number)
    local target, side, flags, e = unpack(cmsgpack.unpack(take(field)))
    add({TARGET, target, bit.band(flags, TRANSIENT) == 0}, 0)
    if e then add({PARCEL, e.put_at, e.deliveries, 0, e.expires_at, e.first_at, e.origin, e.group, e.source,
        e.envelope, e.payload, number, READY, side}, #e.payload) end
end)
if step == 'parcels' and not rows[1] then
    meta.done = true
    redis.call('UNLINK', records, index, timers)
    redis.call('HSET', records, 'm', cmsgpack.pack(meta))
end
return {rows, cmsgpack.pack({ranges, fields})}
