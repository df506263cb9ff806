function tree(depth) {
    return depth ? {left: tree(depth - 1), right: tree(depth - 1)} : {};
}
function size(node) {
    return node.left ? 1 + size(node.left) + size(node.right) : 1;
}
var counts = {}, numbers = [], total = 0;
for (var i = 0; i < 8; i++) total += size(tree(11));
for (i = 0; i < 40000; i++) {
    var word = "w" + (i * 7919) % 1500;
    counts[word] = (counts[word] || 0) + word.length;
}
for (i = 0; i < 8000; i++) numbers.push((i * 48271) % 10007);
numbers.sort(function (a, b) { return a - b; });
print(total, Object.keys(counts).length, numbers[4000], JSON.stringify(counts).length);
