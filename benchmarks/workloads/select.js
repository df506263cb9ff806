var sieve = [], primes = [], rows = [];
for (var i = 2; i < 40000; i++) {
    if (sieve[i]) continue;
    primes.push(i);
    for (var j = 2 * i; j < 40000; j += i) sieve[j] = true;
}
for (i = 0; i < 12000; i++) rows.push({id: i, name: "item " + primes[i % primes.length]});
var copy = JSON.parse(JSON.stringify(rows));
var names = copy.map(function (row) { return row.name.toUpperCase().split(" ")[1]; });
print(primes.length, names.filter(function (name) { return /7$/.test(name); }).length);
