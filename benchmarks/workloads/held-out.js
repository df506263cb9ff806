function Point(x, y) { this.x = x; this.y = y; }
Point.prototype.plus = function (other) { return new Point(this.x + other.x, this.y + other.y); };
function distance(a, b) {
    var row = [];
    for (var j = 0; j <= b.length; j++) row.push(j);
    for (var i = 1; i <= a.length; i++) {
        var next = [i];
        for (j = 1; j <= b.length; j++) {
            var cost = a.charAt(i - 1) === b.charAt(j - 1) ? 0 : 1;
            next.push(Math.min(row[j] + 1, next[j - 1] + 1, row[j - 1] + cost));
        }
        row = next;
    }
    return row[b.length];
}
var place = new Point(0, 0), edits = 0;
for (var n = 0; n < 60000; n++) place = place.plus(new Point(n % 3, n % 5));
for (n = 0; n < 300; n++) edits += distance("kitten on mat " + n * 31, "sitting cats " + n * 57);
print(place.x, place.y, edits);
