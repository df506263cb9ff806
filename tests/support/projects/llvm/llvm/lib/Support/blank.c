int is_blank(int c) { return c == ' ' || c == '\n'; }
