# `make install` puts the headers, the libraries, the command, and files for pkg-config and CMake
# under PREFIX. DESTDIR stages them for a package.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

TEST_STAGES += test-install

.PHONY: install test-install

# Paths go through the environment, so they may hold spaces and quotes.
install: export PREFIX := $(PREFIX)
install: export BINDIR := $(BINDIR)
install: export LIBDIR := $(LIBDIR)
install: export INCLUDEDIR := $(INCLUDEDIR)
install: export DESTDIR := $(DESTDIR)
install: all
	@sh mk/install.sh $(BUILD) $(DEPS) $(SOVERSION)

test-install: all
	@MAKE='$(MAKE)' CC='$(CC)' sh test/install.sh
