# Builds against an installed jitind. JITIND=jitind-static links the host statically.
JITIND ?= jitind
CFLAGS ?= -O2 -Wall -Wextra

run: main extension_device.so
	./main extension_device.so

extension_device.so: device.c device.h
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(shell pkg-config --cflags jitind)

main: main.c device.h
	$(CC) $(CFLAGS) $< -o $@ $(shell pkg-config --cflags --libs $(JITIND)) -ldl
