#!lua flags=no-writes
-- rights.lua: names those of the commands in ARGV that the caller may not run. KEY stands for one of saker's.
local missing = {}
for _, command in ipairs(ARGV) do
    local words = {}
    for word in command:gmatch('%S+') do words[#words + 1] = word == 'KEY' and KEYS[1] or word end
    local known, allowed = pcall(redis.acl_check_cmd, unpack(words))
    if known and not allowed then missing[#missing + 1] = command:match('^[%u ]*%u'):gsub(' KEY', '') end
end
return table.concat(missing, ', ')
