counter: main.c steps.c
	$(CC) -O2 -o $@ main.c steps.c
