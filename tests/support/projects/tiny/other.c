long other(long value) { return value % 5 ? value + 1 : value / 5; }
