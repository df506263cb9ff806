-- Queens, a word count and a matrix product.
local function queens(n, row, columns)
  if row > n then return 1 end
  local found = 0
  for column = 1, n do
    local free = true
    for earlier = 1, row - 1 do
      local gap = columns[earlier] - column
      if gap == 0 or gap == row - earlier or -gap == row - earlier then free = false break end
    end
    if free then
      columns[row] = column
      found = found + queens(n, row + 1, columns)
    end
  end
  return found
end
local counts = {}
for round = 1, 12000 do
  for word in ("the quick brown fox number " .. round % 500 .. " sleeps"):gmatch("%S+") do
    counts[word] = (counts[word] or 0) + 1
  end
end
local n, a, c = 110, {}, {}
for i = 1, n do a[i] = {} for j = 1, n do a[i][j] = (i - j) / n end end
for i = 1, n do
  c[i] = {}
  for j = 1, n do
    local sum = 0.0
    for k = 1, n do sum = sum + a[i][k] * a[k][j] end
    c[i][j] = sum
  end
end
print(queens(9, 1, {}), counts.fox, c[n][n])
