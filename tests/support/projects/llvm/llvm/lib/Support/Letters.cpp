bool isLetter(int c) { return c >= 'a' && c <= 'z'; }
