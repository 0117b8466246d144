# Finds or fetches libtcc, xxHash, SQLite and nanopb, and makes libtcc fit to live inside a library.

FETCH ?= 1

.PHONY: deps
deps: $(DEPS)/libtcc.o

$(DEPS)/link-flags: mk/deps.sh
	$(call step,find) CC='$(CC) $(CPPFLAGS)' FETCH=$(FETCH) sh mk/deps.sh $(DEPS)

# libtcc's uses of these go to toolchain_tcc.c, which says why, as ji_tcc_NAME.
TCC_REDIRECTED := stdout stderr environ exit malloc calloc realloc free sem_wait sem_post \
    open close fdopen fclose unlink dlsym mprotect

$(DEPS)/libtcc.o: $(DEPS)/link-flags mk/deps.mk mk/libtcc.ld
	$(call step,prepare) $(LD) -r -d -T mk/libtcc.ld --whole-archive $(DEPS)/libtcc.a -o $@ && \
	    $(OBJCOPY) $(foreach name,$(TCC_REDIRECTED),--redefine-sym $(name)=ji_tcc_$(name)) $@

# libtcc has globals named `next`, `load` and `file`, so it is merged with its one user and hidden.
$(OBJ)/%/toolchain_tcc.merged.o: $(OBJ)/%/toolchain_tcc.o $(DEPS)/libtcc.o
	$(call step,merge) $(LD) -r -z noexecstack $^ -o $@ && \
	    $(OBJCOPY) --keep-global-symbol=ji_toolchain_tcc $@

# nanopb is likewise hidden in its one user, so that a host may have another copy.
$(OBJ)/%/wire.merged.o: $(OBJ)/%/wire.o $(DEPS)/link-flags
	$(call step,merge) $(LD) -r -z noexecstack $< $(DEPS)/libprotobuf-nanopb.a -o $@ && \
	    $(OBJCOPY) --wildcard --keep-global-symbol='ji_*' --keep-global-symbol='__*' $@

DEPS_FLAGS := -isystem $(DEPS)/include
DEPS_USERS := $(patsubst %.c,$(OBJ)/%.o,lib/base/hash.c $(MERGED_SOURCES) \
    $(wildcard lib/cache/*.c test/test_cache*.c))
$(DEPS_USERS): OBJECT_FLAGS = $(DEPS_FLAGS)
$(DEPS_USERS): $(DEPS)/link-flags
