-- A little of everything: tables, strings, calls, closures, integer and float arithmetic.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
for _ = 1, 12 do size(tree(11)) end

local Body = {}
Body.__index = Body
function Body:pull(other)
  local dx, dy = other.x - self.x, other.y - self.y
  self.v = self.v + other.mass / math.sqrt(dx * dx + dy * dy + 0.1)
end
local bodies = {}
for i = 1, 250 do bodies[i] = setmetatable({ x = i * 0.5, y = -i / 3, v = 0.0, mass = 2.5 }, Body) end
for _, a in ipairs(bodies) do for _, b in ipairs(bodies) do a:pull(b) end end

local sieve, primes = {}, {}
for i = 2, 150000 do
  if not sieve[i] then
    primes[#primes + 1] = i
    for j = i * 2, 150000, i do sieve[j] = true end
  end
end
table.sort(primes, function(a, b) return a % 1000 < b % 1000 end)

local seen, parts, hash = {}, {}, 0
for i, prime in ipairs(primes) do
  parts[i] = string.format("k%d=%s", prime // 7, "v" .. i)
  while prime > 0 do hash, prime = (hash * 31 + (prime & 3) ~ i) % 65521, prime >> 2 end
end
for key, value in table.concat(parts, ";"):gmatch("(%w+)=(%w+)") do
  seen[key] = (seen[key] or 0) + #value:upper() + value:sub(2):byte()
end
for _, count in pairs(seen) do hash = hash + count end
print(hash)
