bin/churn: main.c lib/libmix.so.1
	mkdir -p bin && $(CC) -O2 -s $(MORE) main.c -Llib -lmix -pthread -o $@

lib/libmix.so.1: mix.c
	$(CC) -O2 -fPIC -c mix.c
	mkdir -p lib && $(CC) -shared -Wl,-soname,libmix.so.1 mix.o -o $@
	ln -s libmix.so.1 lib/libmix.so
