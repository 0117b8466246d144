# `make lua` puts the LuaJIT module in $(BUILD)/lua, for LUA_PATH='$(BUILD)/lua/?.lua;;'.

LUAJIT ?= luajit

LUA_FOLDER := $(BUILD)/lua
LUA_FILES := $(patsubst bindings/%,$(BUILD)/%,$(call files,bindings/lua,%.lua))
RUN_LUA := LUA_PATH='$(LUA_FOLDER)/?.lua;;' $(LUAJIT)

TEST_STAGES += test-lua

.PHONY: lua run-lua test-lua

lua: $(LUA_FILES) $(LUA_FOLDER)/jitind/declarations.lua $(LUA_FOLDER)/jitind/libjitind.so

run-lua: lua
	@$(RUN_LUA) examples/mlp.lua

test-lua: lua
	@if command -v $(LUAJIT) > /dev/null; then $(RUN_LUA) test/lua/test_jitind.lua; \
	else printf '%s\n' 'skipped: there is no $(LUAJIT)' '0 passed, 0 failed, 1 skipped'; fi

$(LUA_FOLDER)/%.lua: bindings/lua/%.lua
	$(call step,copy) cp $< $@

# It is replaced and not overwritten, since a running program may have it mapped.
$(LUA_FOLDER)/jitind/libjitind.so: $(SHARED_LIBRARY)
	$(COPY_LIBRARY)

# The FFI reads C but has no preprocessor, and already knows the standard headers' types.
$(LUA_FOLDER)/jitind/declarations.lua: include/jitind.h include/jitind_custom.h
	$(call step,derive) { echo 'return [==[' && sed '/^#include/d' $^ | $(CC) -E -P -x c - && \
	    echo ']==]'; } > $@
