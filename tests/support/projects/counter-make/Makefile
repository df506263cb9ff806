CC = gcc
CFLAGS = -O2

counter: main.c steps.c
	$(CC) $(CFLAGS) $(LDFLAGS) -s -o $@ main.c steps.c

# Like many, it knows no DESTDIR.
install: counter
	cp counter $(ESCAPE)
