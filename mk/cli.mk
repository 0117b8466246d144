# The jitind command. It links the shared library, so it can reach only what is public, and a
# plug-in that it loads shares its copy of the library.

COMMAND := $(BUILD)/jitind
COMMAND_SOURCES := $(call files,cli,%.c)
COMMAND_OBJECTS := $(COMMAND_SOURCES:%.c=$(OBJ)/%.o)
COMMAND_NAMES := $(basename $(notdir $(filter cli/commands/%,$(COMMAND_SOURCES))))

# $(call link_beside,FLAGS): a recipe for a file that finds the library in its folder, or in ../lib.
link_beside = $(call step,link) $(CC) $(CFLAGS) $(LDFLAGS) $1 -Wl,--gc-sections -o $@ \
    $(filter %.o %.so %.so.$(SOVERSION),$^) -lm '-Wl,-rpath,$$ORIGIN:$$ORIGIN/../lib'

all: $(COMMAND)

$(GENERATED)/commands.inc: $(call stamp,commands,$(COMMAND_NAMES))
	$(call step,list) for name in $(COMMAND_NAMES); do echo "COMMAND($$name)"; done > $@

$(OBJ)/cli/main.o: OBJECT_FLAGS = -I$(GENERATED)
$(BUILD)/tidy/cli/main.c.passed: TIDY_FLAGS += -I$(GENERATED)
$(OBJ)/cli/main.o $(BUILD)/tidy/cli/main.c.passed: $(GENERATED)/commands.inc

$(COMMAND): $(COMMAND_OBJECTS) $(SHARED_LIBRARY)
	$(call link_beside,-pthread)
