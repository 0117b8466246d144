# The examples. `make run` needs no download; `make gpt2` fetches MODEL and continues PROMPT.

MODEL ?= distilbert/distilgpt2
PROMPT ?= When the old lighthouse keeper opened the door, he
HF_ENDPOINT ?= https://huggingface.co

MODEL_FOLDER := $(BUILD)/models/$(MODEL)
MODEL_FILES := $(addprefix $(MODEL_FOLDER)/,config.json vocab.json merges.txt model.safetensors)
GPT2_OBJECTS := $(patsubst %.c,$(OBJ)/%.o,$(wildcard examples/gpt2/*.c))

.PHONY: examples run gpt2

examples: $(addprefix $(BUILD)/examples/,hello mlp transformer gpt2)

run: $(BUILD)/examples/transformer
	@$<

bench-gpt2: $(MODEL_FILES)

# The prompt goes through the environment unexpanded, so it may hold quotes and dollar signs.
unexport PROMPT
gpt2: export GPT2_PROMPT := $(value PROMPT)
gpt2: $(BUILD)/examples/gpt2 $(MODEL_FILES)
	@$< $(GPT2_FLAGS) -- $(MODEL_FOLDER) "$$GPT2_PROMPT"

$(BUILD)/examples/%: $(OBJ)/examples/%.o $(STATIC_LIBRARY)
	$(LINK)

$(BUILD)/examples/gpt2: $(GPT2_OBJECTS) $(STATIC_LIBRARY)
	$(LINK)

# A file gets its name only once it is whole, and an interrupted download carries on.
$(BUILD)/models/%:
	$(call step,fetch) curl --fail --location --no-progress-meter --retry 3 --continue-at - \
	    --output $@.part '$(HF_ENDPOINT:%/=%)/$(*D)/resolve/main/$(*F)' && mv $@.part $@

# Its test links all of the GPT-2 example but main().
GPT2_PARTS := $(filter-out %/main.o,$(GPT2_OBJECTS))
$(BUILD)/test: $(if $(filter %gpt2.c,$(or $(TESTS),gpt2.c)),$(GPT2_PARTS))
