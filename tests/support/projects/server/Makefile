server: server.c
	$(CC) -O2 server.c -o $@
