# `make install` puts the headers, the libraries, the command, the licences, and files for
# pkg-config and CMake under PREFIX. DESTDIR stages them for a package.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DOCDIR ?= $(PREFIX)/share/doc/jitind

TEST_STAGES += test-install

.PHONY: install uninstall test-install test-clang

$(DEPS)/link-flags: mk/notices.sh

# Paths go through the environment, so they may hold spaces and quotes.
$(foreach name,PREFIX BINDIR LIBDIR INCLUDEDIR DOCDIR DESTDIR, \
    $(eval install uninstall: export $(name) := $$($(name))))

install: export LINK_COMMAND = $(CC) $(CFLAGS) $(LDFLAGS) $(COMMAND_OBJECTS) $(SHARED_LIBRARY) \
    -pthread -lm
install: all
	@sh mk/install.sh install $(BUILD) $(DEPS) $(SOVERSION)

uninstall:
	@sh mk/install.sh uninstall $(BUILD) $(DEPS) $(SOVERSION)

test-install: all
	@MAKE='$(MAKE)' CC='$(CC)' sh test/install.sh $(BUILD)

# Not a stage of `make test`, since it builds everything again.
test-clang: deps
	@MAKE='$(MAKE) BUILD=$(BUILD)/clang DEPS=$(DEPS) CC=clang' \
	    sh mk/stages.sh test-suite test-build test-install
