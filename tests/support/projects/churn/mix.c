float values[1024];

double mix(long rounds) {
    for (long round = 0; round < rounds; round++)
        for (int index = 0; index < 1024; index++)
            values[index] = values[index] * 0.999f + (float)index / 7;
    return values[1000];
}

const char *instruction_set(void) {
#ifdef __AVX2__
    return "v3";
#else
    return "baseline";
#endif
}
