bin_PROGRAMS = counter
counter_SOURCES = main.c steps.c
include_HEADERS = steps.h
