long walk(int left, long count);
const char *cold_one(void);
double cost(void);
