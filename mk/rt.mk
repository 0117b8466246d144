# libjitind_rt, which loads and runs packages: `make rt` for this machine, and `make rt-windows`
# and `make rt-aarch64` for others, each in a folder that is named after its platform.

CC_WINDOWS ?= x86_64-w64-mingw32-gcc
CC_AARCH64 ?= aarch64-linux-gnu-gcc
CROSS_CFLAGS ?= -O2

RT_SHARED := $(BUILD)/libjitind_rt.so
RT_STATIC := $(BUILD)/libjitind_rt.a
WINDOWS := $(BUILD)/windows-x86_64
AARCH64 := $(BUILD)/linux-aarch64

.PHONY: rt rt-windows rt-aarch64
all: rt
rt: $(RT_SHARED) $(RT_STATIC)
rt-windows: $(WINDOWS)/libjitind_rt.dll $(WINDOWS)/libjitind_rt.a
rt-aarch64: $(AARCH64)/libjitind_rt.so $(AARCH64)/libjitind_rt.a

# ---- Sources

RT_SOURCES := $(wildcard lib/runtime/*.c) \
    $(wildcard lib/aot/load/*.c lib/loader/*.c) \
    $(patsubst %,lib/base/%.c,arena hash host json printable spelling text) \
    $(patsubst %,lib/tensor/%.c,dlpack dtype safetensors tensor transfer) \
    $(patsubst %,lib/%.c,backends settings/settings ir/expr_apply aot/native_load aot/platform) \
    $(patsubst %,lib/backend_cpu/%.c,isa launch memory) \
    $(wildcard $(patsubst %,lib/backend_cuda/%.c,batch driver gpu load memory queue streams \
        tensor_map))
RT_LINUX_SOURCES := $(RT_SOURCES) lib/base/descriptor.c lib/base/size_limit.c \
    $(wildcard lib/system/linux/*.c)
RT_WINDOWS_SOURCES := $(RT_SOURCES) $(wildcard lib/system/windows/*.c)
RT_STAMP := $(call stamp,rt,$(RT_LINUX_SOURCES) $(RT_WINDOWS_SOURCES))

# ---- Other platforms are built by the same recipes, with other tools.

WINDOWS_FLAGS := -D_WIN32_WINNT=0x0a00 -Ilib/system/windows -include system/windows/posix.h
CROSS_STAMP := $(call stamp,cross,$(CC_WINDOWS) $(CC_AARCH64) $(CROSS_CFLAGS) $(WINDOWS_FLAGS))

$(WINDOWS)/%: private override CC := $(CC_WINDOWS)
$(WINDOWS)/%: private ALL_CFLAGS := $(LANGUAGE_FLAGS) $(WERROR) $(WINDOWS_FLAGS) $(CROSS_CFLAGS)
$(WINDOWS)/%: private LIBS := -static-libgcc -Wl,-Bstatic,--no-insert-timestamp
$(AARCH64)/%: private override CC := $(CC_AARCH64)
$(AARCH64)/%: private ALL_CFLAGS := $(LANGUAGE_FLAGS) $(WERROR) $(CODE_FLAGS) $(CROSS_CFLAGS)
$(AARCH64)/% $(RT_SHARED).$(SOVERSION): private LIBS := -pthread -ldl -lm

# $(call cross_rules,FOLDER)
define cross_rules
$1/%: private override CFLAGS := $(CROSS_CFLAGS)
$1/%: private override LDFLAGS :=
$1/%: private override AR = $$(shell $$(CC) -print-prog-name=ar)
$1/obj/lib/base/hash.o: OBJECT_FLAGS = $$(DEPS_FLAGS)
$1/obj/lib/base/hash.o: $(DEPS)/link-flags
$1/obj/%.o: %.c $(CROSS_STAMP)
	$$(COMPILE)
endef
$(foreach folder,$(WINDOWS) $(AARCH64),$(eval $(call cross_rules,$(folder))))

# ---- Libraries

$(RT_STATIC) $(RT_SHARED).$(SOVERSION): $(RT_LINUX_SOURCES:%.c=$(OBJ)/%.o)
$(AARCH64)/libjitind_rt.a $(AARCH64)/libjitind_rt.so.$(SOVERSION): \
    $(RT_LINUX_SOURCES:%.c=$(AARCH64)/obj/%.o)
$(WINDOWS)/libjitind_rt.a $(WINDOWS)/libjitind_rt.dll: $(RT_WINDOWS_SOURCES:%.c=$(WINDOWS)/obj/%.o)

$(RT_STATIC) $(AARCH64)/libjitind_rt.a $(WINDOWS)/libjitind_rt.a: $(RT_STAMP)
	$(ARCHIVE)

$(RT_SHARED).$(SOVERSION) $(AARCH64)/libjitind_rt.so.$(SOVERSION): $(RT_STAMP)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,-z,noexecstack -Wl,-z,nodelete

$(RT_SHARED) $(AARCH64)/libjitind_rt.so: %: %.$(SOVERSION)
	$(call step,ln) ln -sf $(<F) $@

# A DLL has no hidden symbols, so it is told to export those that the public headers declare.
$(WINDOWS)/libjitind_rt.def: $(WINDOWS)/libjitind_rt.a $(wildcard include/*.h)
	$(call step,list) { echo 'LIBRARY libjitind_rt.dll' && echo EXPORTS && \
	    { sed -n 's/^JI_API[^(]*\(ji_[a-z0-9_]*\)(.*/\1/p' $(filter %.h,$^) | sort -u && \
	    $$($(CC) -print-prog-name=nm) $< | sed -n 's/.* T //p'; } | sort | uniq -d; } > $@

$(WINDOWS)/libjitind_rt.dll: $(WINDOWS)/libjitind_rt.def
	$(LINK) -shared $< -Wl,--out-implib,$@.a

-include $(call files,$(WINDOWS)/obj $(AARCH64)/obj,%.d)
