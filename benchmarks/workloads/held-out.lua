-- Shortest paths with a heap of records, a serialiser, and edit distances.
local function push(heap, item)
  local at = #heap + 1
  while at > 1 and heap[at // 2].cost > item.cost do heap[at], at = heap[at // 2], at // 2 end
  heap[at] = item
end
local function pop(heap)
  local top, last, at = heap[1], table.remove(heap), 1
  while at * 2 <= #heap do
    local child = at * 2
    if child < #heap and heap[child + 1].cost < heap[child].cost then child = child + 1 end
    if heap[child].cost >= last.cost then break end
    heap[at], at = heap[child], child
  end
  if #heap > 0 then heap[at] = last end
  return top
end
local best, heap = {}, { { node = 1, cost = 0 } }
while #heap > 0 do
  local item = pop(heap)
  if not best[item.node] then
    best[item.node] = item.cost
    for step = 1, 3 do
      push(heap, { node = (item.node * step + 7) % 15013, cost = item.cost + item.node % 11 + step })
    end
  end
end
local function show(value)
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  for key, each in pairs(value) do parts[#parts + 1] = key .. ":" .. show(each) end
  return "{" .. table.concat(parts, ",") .. "}"
end
local text = show({ best, { best } })
local function distance(a, b)
  local row = {}
  for j = 0, #b do row[j] = j end
  for i = 1, #a do
    local corner = row[0]
    row[0] = i
    for j = 1, #b do
      corner, row[j] = row[j], math.min(row[j] + 1, row[j - 1] + 1, corner + (a:byte(i) == b:byte(j) and 0 or 1))
    end
  end
  return row[#b]
end
print(#text, distance(text:sub(1, 500), text:sub(501, 1000)))
