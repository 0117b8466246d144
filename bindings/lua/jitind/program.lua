-- Programs: running them, binding to them, and their calls back into Lua.
local ffi = require("ffi")
local library = require("jitind.library")
local tensor = require("jitind.tensor")

local C = library.C

local program = {}
local Program = {}
Program.__index = Program

local tensor_list = ffi.typeof("ji_tensor *[?]")

-- ---- Calling back

-- The innermost run, as { program = ..., failure = ... }.
local running

-- The functions of custom ops, which serve every program. Their contexts are negative.
local shared_externs = {}

-- Lua may keep what it is given, so it gets copies.
local function copy_of(handle)
    local dtype, rank = C.ji_tensor_dtype(handle), C.ji_tensor_rank(handle)
    local copy = tensor.adopt(C.ji_tensor_new(dtype, rank, C.ji_tensor_shape(handle)))
    local bytes = C.ji_tensor_count(handle) * C.ji_dtype_bytes(dtype)
    ffi.copy(copy.data, C.ji_tensor_data(handle), bytes)
    return copy, bytes
end

local function call_extern(extern, call)
    local input_count, inputs, outputs = call.input_count, call.inputs, call.outputs
    local tensors, lengths = {}, {}
    for i = 1, input_count + call.output_count do
        local handle = i <= input_count and inputs[i - 1] or outputs[i - 1 - input_count]
        tensors[i], lengths[i] = copy_of(handle)
    end
    extern(unpack(tensors))
    for i = input_count + 1, #tensors do
        ffi.copy(C.ji_tensor_data(outputs[i - 1 - input_count]), tensors[i].data, lengths[i])
    end
end

-- LuaJIT has few callback slots and never collects them, so one serves every extern. An error must
-- not unwind through C, and waits in `running` instead.
local callback = ffi.cast("ji_extern_function *", function(context, call)
    if not running then
        return C.ji_set_error(C.JI_ERROR_CALLBACK, "Lua can be called only by a run from Lua")
    end
    local place = tonumber(ffi.cast("intptr_t", context))
    local extern = place < 0 and shared_externs[-place] or running.program.externs[place]
    local ok, failure = pcall(call_extern, extern, call)
    if ok then
        return C.JI_OK
    end
    running.failure = { failure }
    return C.ji_set_error(C.JI_ERROR_CALLBACK, "a Lua function failed")
end)

-- `extern` takes the input tensors and then the output tensors, which it fills.
function Program:bind_extern(name, extern)
    local place = self.externs[name] or #self.externs + 1
    library.check(C.ji_program_bind_extern(self.handle, name, callback, ffi.cast("void *", place)))
    self.externs[name], self.externs[place] = place, extern
end

-- The C function and the context that call `extern` from any program.
function program.share_extern(extern)
    shared_externs[#shared_externs + 1] = extern
    return callback, ffi.cast("void *", ffi.cast("intptr_t", -#shared_externs))
end

-- ---- Running

local function launch(self, input_count, inputs, output_count, outputs)
    local outer, run = running, { program = self }
    running = run
    local status = C.ji_run(self.handle, input_count, inputs, output_count, outputs)
    running = outer
    if run.failure then
        error(run.failure[1], 0)
    end
    library.check(status)
end
jit.off(launch) -- C may call back into Lua only from the interpreter

function Program:__call(...)
    local tensors, input_count = { ... }, select("#", ...)
    local output_count = C.ji_program_output_count(self.handle)
    local inputs, outputs = tensor_list(input_count), tensor_list(output_count)
    for i = 1, input_count do
        tensors[i] = tensor.from_any(tensors[i])
        inputs[i - 1] = tensors[i].handle
    end
    launch(self, input_count, inputs, output_count, outputs)
    -- The results join the inputs in one table, which also keeps those alive until here.
    for i = 1, output_count do
        tensors[input_count + i] = tensor.adopt(outputs[i - 1])
    end
    return unpack(tensors, input_count + 1)
end

function Program:bind(name, item)
    item = tensor.from_any(item)
    library.check(C.ji_program_bind(self.handle, name, item.handle))
    self.bound[name] = item
end

function Program:sources()
    local sources = {}
    for i = 1, C.ji_program_variant_count(self.handle) do
        sources[i] = ffi.string(C.ji_program_source(self.handle, i - 1))
    end
    return sources
end

-- The counters of a program, or with none of the process, by their names in jitind.h.
function program.metrics(self)
    local counts = {}
    for name, counter in pairs(library.enums.ji_counter) do
        if type(name) == "string" then
            counts[name] = tonumber(C.ji_counter_value(self and self.handle, counter))
        end
    end
    return counts
end
Program.metrics = program.metrics

function program.compile(g, settings)
    local options = library.own(C.ji_settings_new(), C.ji_settings_free)
    library.apply_settings(options, settings)
    local handle = library.own(C.ji_compile_with(g.handle, options), C.ji_program_free)
    return setmetatable({ handle = handle, weights = g.tensors, bound = {}, externs = {} }, Program)
end

return program
