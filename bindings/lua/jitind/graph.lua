-- Graphs, with a method for each builder that jitind.h declares, and their values and sizes.
local ffi = require("ffi")
local library = require("jitind.library")
local program = require("jitind.program")
local tensor = require("jitind.tensor")

local C, fail, integer = library.C, library.fail, library.integer

local graph = {}
local Graph, Value, Size = {}, {}, {}
Graph.__index = Graph

-- ---- Arguments and results, by C type

local function handle_of(g, item)
    return item.graph == g and item.handle or fail("argument", "a value or size is another graph's")
end

local function to_size(g, size)
    if getmetatable(size) == Size then
        return handle_of(g, size)
    elseif type(size) == "number" and size % 1 ~= 0 then
        return C.ji_size_real(g.handle, size)
    elseif not C.ji_size_is_static(integer(size, 64)) then
        fail("argument", "%s is too low for a size", tostring(size))
    end
    return size
end

local function to_value(g, x)
    if getmetatable(x) == Value then
        return handle_of(g, x)
    elseif getmetatable(x) == Size then
        return C.ji_from_size(g.handle, handle_of(g, x))
    elseif ffi.istype("int64_t", x) then
        return C.ji_int(g.handle, x)
    elseif type(x) == "number" then
        local is_whole = x % 1 == 0 and math.abs(x) <= 2 ^ 53 and 1 / x ~= -math.huge
        return (is_whole and C.ji_int or C.ji_real)(g.handle, x)
    elseif x then
        fail("type", "expected a value, a size or a number, not a %s", type(x))
    end
    return nil -- false stands for NULL in a list, where nil would end it
end

local function to_tensor(g, item)
    item = tensor.from_any(item)
    g.tensors[#g.tensors + 1] = item -- its memory may be Lua's
    return item.handle
end

local function to_window(g, fields)
    local window = ffi.new("ji_window", { struct_size = ffi.sizeof("ji_window") })
    for name, field in pairs(fields) do
        if type(field) ~= "table" then
            window[name] = field
        elseif #field > 3 or (window.rank ~= 0 and window.rank ~= #field) then
            fail("argument", "a window's lists have one length, which is 1 to 3")
        else
            window.rank = #field
            for axis, size in ipairs(field) do
                window[name][axis - 1] = to_size(g, size)
            end
        end
    end
    return window
end

local converters = {
    ji_value = to_value,
    ji_size = to_size,
    ["ji_tensor *"] = to_tensor,
    ["const ji_tensor *"] = to_tensor,
    ["const ji_window *"] = to_window,
    ["const char *"] = function(_, text) return text end,
    double = function(_, number) return number end,
    bool = function(_, flag) return flag and true or false end,
    int32_t = function(_, number) return integer(number, 32) end,
    int64_t = function(_, number) return integer(number, 64) end,
}
for enum in pairs(library.enums) do
    converters[enum] = function(_, name) return name and library.member(enum, name) or 0 end
end

local list_elements = {
    ["const ji_value *"] = "ji_value",
    ["const ji_size *"] = "ji_size",
    ["const int64_t *"] = "int64_t",
}

local function to_list(g, element, items)
    local list = ffi.new(element .. "[?]", #items)
    for i = 1, #items do
        list[i - 1] = converters[element](g, items[i])
    end
    return list
end

local function as_value(g, handle)
    return setmetatable({ graph = g, handle = handle }, Value)
end

local function as_size(g, size)
    if C.ji_size_is_static(size) then
        return tonumber(size)
    end
    return setmetatable({ graph = g, handle = size }, Size)
end

local wrappers = { ji_value = as_value, ji_size = as_size, void = function() end }

-- ---- Builders

local function check_open(g)
    if g.sealed then
        fail("argument", "the graph has been compiled, so it can no longer change")
    end
end

-- A table stands for a count and a pointer, and what C returns through pointers follows the result.
local function make_builder(name, result, types)
    return function(g, ...)
        check_open(g)
        local given, taken, arguments, extras, count_at = { ... }, 0, {}, {}, nil
        for i, kind in ipairs(types) do
            if kind == "ji_value *" then
                arguments[i] = ffi.new("ji_value[1]")
                extras[#extras + 1] = arguments[i]
            elseif kind == "int32_t" and list_elements[types[i + 1]] then
                count_at = i
            elseif list_elements[kind] then
                taken = taken + 1
                local items = given[taken] or {}
                if (arguments[count_at] or #items) ~= #items then
                    fail("argument", "%s: the lists differ in length", name)
                end
                arguments[count_at], arguments[i] = #items, to_list(g, list_elements[kind], items)
            else
                taken = taken + 1
                arguments[i] = converters[kind](g, given[taken])
            end
        end
        local handle = C["ji_" .. name](g.handle, unpack(arguments, 1, #types))
        library.check(C.ji_graph_status(g.handle))
        for i, extra in ipairs(extras) do
            extras[i] = as_value(g, extra[0])
        end
        return wrappers[result](g, handle), unpack(extras)
    end
end

local prototype = "([%w_]+) ji_([%w_]+)%(%s*ji_graph %*g%f[,)]([^)]*)%)"
for result, name, parameters in library.declarations:gmatch(prototype) do
    if wrappers[result] and not name:find("^graph_") then
        local types = {}
        for parameter in parameters:gsub("%s+", " "):gmatch(", ([^,]+)") do
            types[#types + 1] = parameter:gsub(" ?[%w_]+$", "")
        end
        Graph[name] = make_builder(name, result, types)
    end
end

-- Cuts an axis into pieces of the listed lengths, or into that many equal ones.
function Graph:split(x, axis, lengths)
    check_open(self)
    local sizes = type(lengths) == "table" and to_list(self, "ji_size", lengths) or nil
    local count = sizes and #lengths or integer(lengths, 32)
    local handles, parts = ffi.new("ji_value[?]", math.max(count, 0)), {}
    C.ji_split(self.handle, to_value(self, x), integer(axis, 32), count, sizes, handles)
    library.check(C.ji_graph_status(self.handle))
    for i = 1, count do
        parts[i] = as_value(self, handles[i - 1])
    end
    return unpack(parts)
end

-- The shape rules of ops that were registered in Lua, by name.
graph.rules = {}

local call_registered = Graph.custom

-- Calls an op that was registered in C or in Lua, and gives its first output.
function Graph:custom(name, inputs)
    if not graph.rules[name] then
        return call_registered(self, name, inputs)
    end
    local values = {}
    for i, input in ipairs(inputs) do
        values[i] = as_value(self, to_value(self, input))
        if values[i].rank < 0 then
            fail("type", 'custom "%s": its shape rule needs the dtypes and ranks of its inputs', name)
        end
    end
    local types = { graph.rules[name](unpack(values)) }
    if #types == 0 then
        fail("callback", 'custom "%s": its shape rule declared 0 outputs', name)
    end
    local call, outputs = self:extern(name, values), {}
    for i, output in ipairs(types) do
        outputs[i] = self:extern_result(call, output.dtype, output.shape)
    end
    return outputs[1]
end

function Graph:to_text()
    return library.take_text(C.ji_graph_to_text(self.handle))
end

function Graph:compile(settings)
    local compiled = program.compile(self, settings)
    self.sealed = true
    return compiled
end

local function adopt(handle)
    return setmetatable({ handle = library.own(handle, C.ji_graph_free), tensors = {} }, Graph)
end

function graph.new()
    return adopt(C.ji_graph_new())
end

function graph.from_text(text)
    return adopt(C.ji_graph_from_text(text))
end

-- ---- Values and sizes

local attributes = {
    dtype = function(x) return library.enums.ji_dtype[tonumber(C.ji_value_dtype(x.handle))] end,
    rank = function(x) return C.ji_value_rank(x.handle) end,
}

function attributes.shape(x)
    local shape = x.rank >= 0 and {} or nil
    for axis = 1, x.rank do
        shape[axis] = x.graph:size_of(x, axis - 1)
    end
    return shape
end

-- x:relu() is x.graph:relu(x), and n:ceil() is n.graph:size_ceil(n).
local function as_method(builder)
    return builder and function(x, ...) return builder(x.graph, x, ...) end
end

-- x:expression(text, y, z) is g:expression(text, { x, y, z }).
function attributes.expression()
    return function(x, text, ...) return x.graph:expression(text, { x, ... }) end
end

function Value:__index(name)
    if attributes[name] then
        return attributes[name](self)
    end
    return as_method(Graph[name])
end

function Size:__index(name)
    return as_method(Graph["size_" .. name])
end

for operator in ("add sub mul div pow mod"):gmatch("%a+") do
    local builder = operator == "mod" and "remainder" or operator
    local function apply(a, b)
        local g = (type(a) == "table" and a.graph or b.graph)
        local has_value = getmetatable(a) == Value or getmetatable(b) == Value
        return g[has_value and builder or "size_" .. operator](g, a, b)
    end
    Value["__" .. operator], Size["__" .. operator] = apply, apply
end

function Value:__unm()
    return self:neg()
end

function Size:__unm()
    return self * -1
end

return graph
