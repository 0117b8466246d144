# Builds the library. Each file in mk/ adds one more job; docs/building.md lists the targets.

BUILD ?= build
CFLAGS ?= -O2 -g
WERROR ?= -Werror
OBJCOPY ?= objcopy
CCACHE ?= $(firstword $(wildcard $(addsuffix /ccache,$(subst :, ,$(PATH)))))

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

OBJ := $(BUILD)/obj
GENERATED := $(BUILD)/generated
DEPS ?= $(BUILD)/deps
STATIC_LIBRARY := $(BUILD)/libjitind.a
SHARED_LIBRARY := $(BUILD)/libjitind.so
SOVERSION := 0

all: $(SHARED_LIBRARY) $(STATIC_LIBRARY)

clean:
	rm -rf $(BUILD)

# ---- Helpers

# $(call files,FOLDERS,PATTERNS): the matching files at any depth.
files = $(sort $(foreach f,$(wildcard $(addsuffix /*,$1)),$(filter $2,$f) $(call files,$f,$2)))

# $(call stamp,NAME,TEXT): a file that is as new as the latest change to the text.
same = $(and $(findstring $1,$2),$(findstring $2,$1))
stamp = $(if $(call same,$(strip $(file <$(BUILD)/stamps/$1)),$(strip $1 $2)),,$(shell \
    mkdir -p $(BUILD)/stamps)$(file >$(BUILD)/stamps/$1,$(strip $1 $2)))$(BUILD)/stamps/$1

# $(call step,VERB) starts a recipe's command. V=1 shows the command itself.
step = $(if $(V),,@printf '  %-8s%s\n' $1 $@ && )mkdir -p $(@D) &&

# ---- Flags

LANGUAGE_FLAGS := -std=c11 -D_GNU_SOURCE -Iinclude -Ilib -Wall -Wextra -ffp-contract=off
CODE_FLAGS := -pthread -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections
ALL_CFLAGS := $(LANGUAGE_FLAGS) $(WERROR) $(CODE_FLAGS) $(CPPFLAGS) $(CFLAGS)

ARCH ?= $(firstword $(subst -, ,$(MAKE_HOST)))
ISAS := baseline $(if $(filter x86_64,$(ARCH)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c -mbmi2
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq

FLAGS_STAMP := $(call stamp,flags,$(CC) $(ALL_CFLAGS) $(ISA_FLAGS_avx512) $(LDFLAGS))

# A recipe for an object, and one for a program whose prerequisites include $(STATIC_LIBRARY).
COMPILE = $(call step,cc) $(CCACHE) $(CC) $(ALL_CFLAGS) $(OBJECT_FLAGS) -MMD -MP -c $< -o $@
LINK = $(call step,link) $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--gc-sections -o $@ \
    $(filter %.o,$^) $(filter %.a,$^) $(LIBS)
ARCHIVE = $(call step,ar) rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)
LIBS := @$(DEPS)/link-flags -pthread -ldl -lm

# ---- Objects

SOURCES ?= $(filter-out lib/system/windows/% lib/loader/%,$(call files,lib,%.c))
HEADERS := $(call files,include lib,%.h %.def %.inc %.cuh)
TILE_SOURCES := $(filter lib/backend_cpu/tile/%,$(SOURCES))
PLAIN_SOURCES := $(filter-out $(TILE_SOURCES),$(SOURCES))
SOURCES_STAMP := $(call stamp,sources,$(SOURCES) $(HEADERS))

# These are merged with the library that each uses: see mk/deps.mk.
MERGED_SOURCES := $(filter lib/backend_cpu/toolchain_tcc.c lib/onnx/wire.c,$(SOURCES))

OBJECTS := $(patsubst %.c,$(OBJ)/%.o,$(filter-out $(MERGED_SOURCES),$(PLAIN_SOURCES))) \
    $(MERGED_SOURCES:%.c=$(OBJ)/%.merged.o) \
    $(foreach isa,$(ISAS),$(TILE_SOURCES:%.c=$(OBJ)/%.$(isa).o)) \
    $(addprefix $(GENERATED)/,abi_source.o tile_sources.o cuda_headers.o build_id.o)

$(OBJ)/%.o: %.c $(FLAGS_STAMP)
	$(COMPILE)

$(GENERATED)/%.o: $(GENERATED)/%.c $(FLAGS_STAMP)
	$(COMPILE)

define tile_rule
$(OBJ)/%.$1.o: OBJECT_FLAGS = -DJI_ISA=$1 $(ISA_FLAGS_$1)
$(OBJ)/%.$1.o: %.c $(FLAGS_STAMP)
	$$(COMPILE)
endef
$(foreach isa,$(ISAS),$(eval $(call tile_rule,$(isa))))

# ---- What lib/embedded.h declares

TILE_FILES := $(filter lib/backend_cpu/tile/% lib/ir/pointwise.def,$(HEADERS) $(SOURCES))

$(GENERATED)/abi_source.c: lib/backend_cpu/tile/abi.h mk/embed.sh
	$(call step,embed) sh mk/embed.sh text ji_abi_source $< > $@

$(GENERATED)/tile_sources.c: $(TILE_FILES) mk/embed.sh $(call stamp,tiles,$(TILE_FILES))
	$(call step,embed) sh mk/embed.sh table ji_tile_sources $(TILE_FILES) > $@

$(GENERATED)/build_id.c: $(SOURCES) $(HEADERS) $(FLAGS_STAMP) $(SOURCES_STAMP) $(DEPS)/libtcc.o \
    Makefile mk/cuda.mk mk/deps.mk mk/embed.sh
	$(call step,hash) { $(CC) --version; cat $^; } | sh mk/embed.sh hash ji_build_id > $@

# ---- Libraries

$(STATIC_LIBRARY): $(OBJECTS) $(SOURCES_STAMP)
	$(ARCHIVE)

$(SHARED_LIBRARY): $(SHARED_LIBRARY).$(SOVERSION)
	$(call step,ln) ln -sf $(<F) $@

# Each copy of the shared library looks beside itself for a SQLite that the build had to fetch.
PLACE_SQLITE = { [ ! -d $(DEPS)/lib ] || ln -sfnr $(DEPS)/lib $(@D)/jitind.libs; }
COPY_LIBRARY = $(call step,copy) rm -f $@ && cp $< $@ && $(PLACE_SQLITE)

$(SHARED_LIBRARY).$(SOVERSION): private LIBS := $(LIBS:%/link-flags=%/library-link-flags)
$(SHARED_LIBRARY).$(SOVERSION): $(OBJECTS) $(SOURCES_STAMP)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,-z,noexecstack -Wl,-z,nodelete && $(PLACE_SQLITE)

include $(sort $(wildcard mk/*.mk))
-include $(call files,$(OBJ) $(GENERATED),%.d)
