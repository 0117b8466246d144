# The example plug-ins. `make test-devices` runs the op table and the random graphs on each one's
# device, and `make test` a slice. ONLY='PATTERNS' picks other tests.

DEVICES := extension scalar
PLUGINS := $(DEVICES:%=$(BUILD)/examples/%_device.so)
TEST_PLUGINS := $(patsubst test/plugins/%.c,$(BUILD)/plugins/%.so,$(wildcard test/plugins/*.c))

DEVICE_SLICE := $(patsubst %,ops/%/dynamic,floor_div softmax layer_norm argmax cumsum topk gather \
    matmul_between_ops attention reshape_between_ops update_by_scatter) random_graphs/0-*

TEST_STAGES += test-device-slices

.PHONY: run-extension test-devices test-device-slices $(DEVICES:%=test-device-%)

examples: $(PLUGINS) $(BUILD)/examples/extension_device

# A plug-in is linked to nothing: its calls go to the jitind that loads it.
LINK_PLUGIN = $(call step,link) $(CC) $(CFLAGS) $(LDFLAGS) -shared -z noexecstack -o $@ $<

$(PLUGINS): $(BUILD)/examples/%.so: $(OBJ)/examples/%/device.o
	$(LINK_PLUGIN)

$(TEST_PLUGINS): $(BUILD)/plugins/%.so: $(OBJ)/test/plugins/%.o
	$(LINK_PLUGIN)

$(OBJ)/examples/scalar_device/device.o: OBJECT_FLAGS = -Iexamples/scalar_device
$(OBJ)/examples/scalar_device/device.o: examples/scalar_device/ops.h

$(BUILD)/examples/extension_device: $(OBJ)/examples/extension_device/main.o $(STATIC_LIBRARY)
	$(LINK)

# So a host that has the library inside it exports the library's names.
$(BUILD)/examples/extension_device $(BUILD)/test: private LDFLAGS += -rdynamic
$(BUILD)/test: | $(PLUGINS) $(TEST_PLUGINS)
test-python: $(PLUGINS)

run-extension: $(BUILD)/examples/extension_device $(BUILD)/examples/extension_device.so
	@$^

test-devices:
	@MAKE='$(MAKE)' sh mk/stages.sh $(DEVICES:%=test-device-%)

test-device-slices:
	@SEEDS=6 $(MAKE) test-devices ONLY='$(DEVICE_SLICE)'

$(DEVICES:%=test-device-%): test-device-%: $(BUILD)/test
	@JITIND_PLUGINS='$(BUILD)/examples/$*_device.so' JITIND_DEVICE=$* $< $(TEST_FLAGS) \
	    $(foreach pattern,$(or $(ONLY),ops/*/static ops/*/dynamic ops_extern* random_graphs/*), \
	    '$(pattern)')
